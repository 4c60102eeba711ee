package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/mailover/mailover/internal/sandbox"
)

var bounceDrill = drill{
	name:        "bounce",
	requirement: "Mail bounces at the primary, which then goes down. No provider is tried for an address that bounced hard, and full mailboxes still get mail.",
	run:         runBounce,
}

func runBounce(ctx context.Context, b *bench) ([]row, error) {
	// Both rounds write to the same addresses, of which every other one is dead.
	round := func(series string, known bool) load {
		return load{series: series, rate: 50, length: max(b.span(2*time.Second), 200*time.Millisecond), adjust: func(i int, m *mail) {
			m.To = fmt.Sprintf("softbounce+%d@example.com", i)
			if i%2 == 0 {
				m.To, m.doomed = fmt.Sprintf("bounce+%d@example.com", i), known
			}
		}}
	}
	return sideBySide(ctx, threeProviders, func(ctx context.Context, primary string) (row, error) {
		return b.withRig(ctx, setup{providers: ledBy(primary), events: true}, func(r rig) (row, error) {
			if err := round("-first", false).offer(ctx, r.ledger, r.submit); err != nil {
				return row{}, err
			}
			if !r.awaitListed(ctx, url.Values{"recipient_status": {"bounced"}}, len(r.ledger.entries())) {
				return row{}, errors.New("the gateway did not learn of every bounce")
			}
			if err := r.primary.SetFault(sandbox.Down, 0); err != nil {
				return row{}, err
			}
			if err := round("-again", true).offer(ctx, r.ledger, r.submit); err != nil {
				return row{}, err
			}
			res, err := r.judge(ctx, "bounced at "+primary)
			var dead, calls int
			for _, e := range r.ledger.entries() {
				if e.doomed {
					dead, calls = dead+1, calls+e.calls
				}
			}
			res.note("%d later messages to dead addresses got %d calls", dead, calls)
			res.require(dead > 0 && calls == 0, "%d calls for addresses that had bounced", calls)
			res.requireNoCopies()
			return res, err
		})
	})
}
