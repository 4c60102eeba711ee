package main

import (
	"context"
	"time"

	"github.com/mailover/mailover/config"
	"github.com/mailover/mailover/internal/sandbox"
)

var hangDrill = drill{
	name:        "hang",
	requirement: "The primary hangs, at 50 messages/s. All but the calls already in flight there are handed over within 4 s.",
	idle:        true,
	run:         runHang,
}

func runHang(ctx context.Context, b *bench) ([]row, error) {
	res, err := b.withRig(ctx, setup{providers: threeProviders}, func(r rig) (row, error) {
		var hungAt time.Time
		err := load{rate: 50, length: b.span(30 * time.Second)}.offerDuring(ctx, r.ledger, r.submit, func() error {
			if err := sleep(ctx, b.span(2*time.Second)); err != nil {
				return err
			}
			hungAt = time.Now()
			return r.primary.SetFault(sandbox.Hung, 0)
		})
		if err != nil {
			return row{}, err
		}
		res, err := r.judge(ctx, "primary hangs")
		res.requireNoCopies()

		others := r.ledger.entries()
		var lastCaught time.Duration
		for _, c := range r.ledger.callsAt(r.primary.Name()) {
			if !c.Taken {
				delete(others, c.Subject)
				lastCaught = c.Start.Sub(hungAt)
			}
		}
		caught, slowest := res.offered-len(others), r.ledger.tally(others, nil).percentile(100)
		res.note("%d calls caught in flight waited out the timeout; the slowest other message took %s", caught, brief(slowest))
		res.require(caught > 0 && caught <= config.DefaultConcurrency, "%d calls were caught", caught)
		res.requireWithin("the time to the last call into the hang", lastCaught, 4*time.Second)
		res.requireWithin("the slowest other message", slowest, 4*time.Second)
		return res, err
	})
	return []row{res}, err
}
