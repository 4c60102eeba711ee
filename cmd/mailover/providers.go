package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mailover/mailover/internal/wire"
)

func (p *process) providersCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "providers", Short: "Show the providers' health, or pause and resume one"}
	p.remoteCommand(cmd, func(ctx context.Context, r *remote, _ []string) error {
		list, err := r.gateway.Providers(ctx)
		if err != nil {
			return err
		}
		return r.output(list, func() { r.printProviders(list) })
	})
	return group(cmd,
		p.pauseCommand(&cobra.Command{Use: "pause NAME", Short: "Give a provider no new calls, even after a restart"}, true),
		p.pauseCommand(&cobra.Command{Use: "resume NAME", Short: "Let a paused provider have calls again"}, false))
}

func (p *process) pauseCommand(cmd *cobra.Command, paused bool) *cobra.Command {
	cmd.Args = takes(1)
	return p.remoteCommand(cmd, func(ctx context.Context, r *remote, args []string) error {
		provider, err := r.gateway.SetPaused(ctx, args[0], paused)
		if err != nil {
			return err
		}
		return r.output(provider, func() {
			if provider.Paused {
				printLine(r.stdout, "%[1]s is paused until you run `mailover providers resume %[1]s`.", provider.Name)
			} else {
				printLine(r.stdout, "%s is resumed.", provider.Name)
			}
		})
	})
}

func (r *remote) printProviders(list *wire.ProviderList) {
	t := newTable(r.stdout, "RANK", "PROVIDER", "TYPE", "CIRCUIT", "STATE", "EVENTS", "CALLS", "LIMITS LEFT", "LAST ERROR")
	for _, p := range list.Data {
		var rank, lastError string
		if p.Rank > 0 {
			rank = strconv.Itoa(p.Rank)
		}
		if e := p.LastError; e != nil {
			lastError = join(" ", clock(e.At), e.Outcome, e.Code, e.Detail)
		}
		t.row(rank, p.Name, p.Type, p.Circuit, stateOf(&p), trackingOf(&p), loadOf(&p), limitsOf(&p), lastError)
	}
	t.print()

	if list.ConfigError != nil {
		fmt.Fprintln(r.stdout, "\nCONFIGURATION ERROR: the latest edit is not in force, and the gateway would not restart with it.")
		for line := range strings.Lines(*list.ConfigError) {
			printLine(r.stdout, "  %s", strings.TrimSpace(line))
		}
	}
}

// stateOf says what, if anything, holds a provider back.
func stateOf(p *wire.Provider) string {
	var states []string
	add := func(holds bool, state string) {
		if holds {
			states = append(states, state)
		}
	}
	left := func(until time.Time) string { return max(time.Until(until).Round(time.Second), time.Second).String() }
	add(p.Paused, "paused")
	add(!p.OpenUntil.IsZero(), "probe in "+left(p.OpenUntil))
	add(p.OpenUntil.IsZero() && p.Circuit != "closed", "probing")
	add(!p.RestUntil.IsZero(), "resting for "+left(p.RestUntil))
	add(p.Stalled, "stalled")
	add(!p.UnconfirmedSince.IsZero(), "unconfirmed since "+clock(p.UnconfirmedSince))
	for _, limit := range p.Limits {
		add(limit.Left == 0, limit.Period+"'s limit spent")
	}
	add(p.Rank == 0, "not in priority")
	return cmp.Or(strings.Join(states, ", "), "ready")
}

func trackingOf(p *wire.Provider) string {
	if p.Tracked {
		return "tracked"
	}
	return ""
}

func loadOf(p *wire.Provider) string {
	if p.WorkingLimit < p.Concurrency {
		return fmt.Sprintf("%d/%d (of %d)", p.InFlight, p.WorkingLimit, p.Concurrency)
	}
	return fmt.Sprintf("%d/%d", p.InFlight, p.Concurrency)
}

func limitsOf(p *wire.Provider) string {
	var limits []string
	for _, limit := range p.Limits {
		limits = append(limits, fmt.Sprintf("%d of %d/%s", limit.Left, limit.Count, limit.Period))
	}
	return strings.Join(limits, ", ")
}
