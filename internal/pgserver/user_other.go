//go:build !linux

package pgserver

import (
	"os"
	"os/exec"
)

// Folder makes a private folder for a Command.
func Folder() (string, error) { return os.MkdirTemp("", "mailover-postgres-") }

// Command prepares a server's program.
func Command(dir, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	return cmd
}
