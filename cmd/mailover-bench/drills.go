package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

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
