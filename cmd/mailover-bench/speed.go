package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/mailover/mailover/cmd/mailover-bench/internal/speed"
)

func newSpeedCommand() *cobra.Command {
	var opts speed.Options
	var list bool
	cmd := &cobra.Command{
		Use:   "speed [NAME...]",
		Short: "Run the named benchmarks, or all of them",
		Long: "Run the named benchmarks, or all of them, and print the figures as a Markdown table.\n" +
			"The exit code is 0 if all meet their targets, 1 if one does not, and 2 if they could not be started.",
		RunE: func(cmd *cobra.Command, names []string) error {
			chosen, err := speed.Choose(names)
			switch {
			case err != nil:
				return err
			case !(opts.Scale > 0 && opts.Scale <= 1):
				return errScale
			case opts.Rounds < 1 || opts.Messages < 1:
				return errors.New("--rounds and --messages must be at least 1")
			case opts.Soak < 100*time.Millisecond:
				return errors.New("--soak must be at least 100ms")
			case list:
				for _, b := range chosen {
					fmt.Fprintf(cmd.OutOrStdout(), "%-10s %s\n", b.Name, b.Work)
				}
				return nil
			}
			// The gateway would take a relative path from the folder of its configuration.
			if opts.Data != "" {
				if opts.Data, err = filepath.Abs(opts.Data); err != nil {
					return err
				}
			}
			return withBinary(cmd.Context(), opts.Binary, func(binary, dir string) error {
				opts.Binary, opts.Scratch, opts.Progress = binary, dir, cmd.ErrOrStderr()
				return speed.Run(cmd.Context(), opts, chosen, cmd.OutOrStdout())
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.Binary, "binary", "", binaryUsage)
	flags.IntVar(&opts.Rounds, "rounds", 5, "how many `times` each side of a comparison runs")
	flags.IntVar(&opts.Messages, "messages", 20_000, "the `number` of messages in each run of a round")
	flags.Float64Var(&opts.Scale, "scale", 1, "shrink the runs, the large databases and the waits by this `factor`")
	flags.DurationVar(&opts.Soak, "soak", 10*time.Minute, "how long the soak lasts")
	flags.BoolVar(&opts.NoPostfix, "no-postfix", false, "measure the gateway alone")
	flags.StringVar(&opts.Database, "database", "", "use this `URL` as the gateway's database; {name} in it stands for each database's name")
	flags.StringVar(&opts.Data, "data", "", "keep the large SQLite databases in this `folder`, and use any that are there")
	flags.StringVar(&opts.Profile, "profile", "", "write the gateway's CPU and heap profiles under this `folder`")
	flags.BoolVar(&list, "list", false, "list the benchmarks")
	return cmd
}
