package test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/mailover/mailover/internal/dbtest"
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
			dbtest.Lack(t, thing)
		}
	}
}
