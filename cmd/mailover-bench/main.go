// Command mailover-bench runs fault drills and benchmarks against a built mailover binary.
//
// The providers are stand-ins inside this process, and what was delivered is
// counted on their side. The gateway is asked only what it has flagged or learned.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/mailover/mailover/cmd/mailover-bench/internal/speed"
)

const binaryUsage = "the mailover `file` to run (default: build it from this checkout)"

var (
	errFailed = errors.New("a drill failed")
	errScale  = errors.New("--scale must be above 0 and at most 1")
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newCommand().ExecuteContext(ctx)
	stop()
	switch {
	case errors.Is(err, errFailed), errors.Is(err, speed.ErrMissed):
		os.Exit(1)
	case err != nil:
		os.Exit(2)
	}
}

func newCommand() *cobra.Command {
	root := &cobra.Command{Use: "mailover-bench", Short: "Put a built Mailover through faults, and measure it", SilenceUsage: true}
	root.CompletionOptions.DisableDefaultCmd = true
	root.AddCommand(newDrillsCommand(), newSpeedCommand())
	return root
}
