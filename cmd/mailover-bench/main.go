// Command mailover-bench runs fault drills and benchmarks against a built mailover binary.
//
// The providers are stand-ins inside this process, and what was delivered is
// counted on their side. The gateway is asked only which messages it has
// flagged as possible duplicates.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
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

func newDrillsCommand() *cobra.Command {
	var b bench
	var list bool
	cmd := &cobra.Command{
		Use:   "drills [NAME...]",
		Short: "Run the named drills, or all of them",
		Long: "Run the named drills, or all of them, and print the results as a Markdown table.\n" +
			"The exit code is 0 if all pass, 1 if one fails, and 2 if they could not be started.",
		RunE: func(cmd *cobra.Command, names []string) error {
			chosen, err := chooseDrills(names)
			switch {
			case err != nil:
				return err
			case !(b.scale > 0 && b.scale <= 1):
				return errScale
			case list:
				for _, d := range chosen {
					fmt.Fprintf(cmd.OutOrStdout(), "%-10s %s\n", d.name, d.requirement)
				}
				return nil
			}
			return withBinary(cmd.Context(), b.binary, func(binary, dir string) error {
				b.binary, b.dir = binary, dir
				return writeTable(cmd.OutOrStdout(), b.runAll(cmd.Context(), chosen, cmd.ErrOrStderr()))
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&b.binary, "binary", "", binaryUsage)
	flags.Float64Var(&b.scale, "scale", 1, "shorten loads and outages by this `factor`; rates and timeouts stay as they are")
	flags.StringVar(&b.plot, "plot", "", "write the overload drill's plot to this SVG `file`")
	flags.BoolVar(&b.noMount, "no-mount", false, "fail writes with a file size limit, even where a tmpfs could be mounted")
	flags.BoolVar(&list, "list", false, "list the drills and what each must show")
	return cmd
}

// withBinary gives use a scratch folder, and the named gateway or else a newly built one.
func withBinary(ctx context.Context, binary string, use func(binary, dir string) error) error {
	dir, err := os.MkdirTemp("", "mailover-bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if binary == "" {
		binary, err = build(ctx, dir)
	} else {
		binary, err = exec.LookPath(binary)
	}
	if err != nil {
		return err
	}
	return use(binary, dir)
}

// build compiles the gateway into dir.
func build(ctx context.Context, dir string) (string, error) {
	binary := filepath.Join(dir, "mailover")
	out, err := exec.CommandContext(ctx, "go", "build", "-o", binary, "github.com/mailover/mailover/cmd/mailover").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("build mailover (run from a checkout, or give --binary): %w\n%s", err, out)
	}
	return binary, nil
}
