package test

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// need skips the test unless each thing is there: a program on the PATH or, if
// its name has a slash, a file or folder. Tests never install anything.
func need(t *testing.T, things ...string) {
	t.Helper()
	for _, thing := range things {
		_, err := exec.LookPath(thing)
		if strings.Contains(thing, "/") {
			_, err = os.Stat(thing)
		}
		if err != nil {
			lack(t, thing)
		}
	}
}

// lack skips the test for want of something, or fails it if all tests must run.
func lack(t *testing.T, what string) {
	t.Helper()
	if os.Getenv("MAILOVER_TEST_ALL") == "1" {
		t.Fatalf("needs %s", what)
	}
	t.Skipf("needs %s", what)
}
