// Mailover is a self-hosted email gateway. Services hand it a message once; it
// stores the message, sends it through the first provider that works, and
// records every attempt.
//
// `mailover serve` runs the gateway. Most other commands talk to one that is
// running; docs/cli.md lists them, and their exit codes.
package main

import (
	"context"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/mailover/mailover/config"
)

func main() {
	p := &process{name: os.Args[0], env: os.LookupEnv, stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	os.Exit(int(p.run(context.Background(), os.Args[1:])))
}

// process is what a command has of the outside world.
type process struct {
	// name is how the program was invoked.
	name           string
	env            config.Env
	stdin          io.Reader
	stdout, stderr io.Writer
}

// getenv returns a variable's trimmed value, which is empty if it is not set.
func (p *process) getenv(name string) string {
	value, _ := p.env(name)
	return strings.TrimSpace(value)
}

// interruptible has Ctrl-C and SIGTERM end a context instead of the program.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
}
