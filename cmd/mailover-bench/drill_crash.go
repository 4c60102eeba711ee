package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/mailover/mailover/internal/sandbox"
)

var crashDrill = drill{
	name:        "crash",
	requirement: "The gateway is killed 100 times, at 200 messages/s. None is lost, and no copy goes unflagged.",
	run:         runCrash,
}

func runCrash(ctx context.Context, b *bench) ([]row, error) {
	kills := b.count(100)
	res, err := b.withRig(ctx, setup{providers: threeProviders}, func(r rig) (row, error) {
		// The worst case: calls are in flight at every kill, and are taken all the same.
		for _, name := range r.Names() {
			r.StandIn(name).SetCapacity(sandbox.Capacity{Work: usualWork, KeepAbandoned: true})
		}
		var slowestStart time.Duration
		err := load{rate: 200}.offerDuring(ctx, r.ledger, r.insist, func() error {
			for range kills {
				uptime := 50*time.Millisecond + rand.N(500*time.Millisecond)
				if err := errors.Join(sleep(ctx, uptime), r.gateway.kill()); err != nil {
					return err
				}
				killed := time.Now()
				if err := r.gateway.start(ctx); err != nil {
					return err
				}
				slowestStart = max(slowestStart, time.Since(killed))
			}
			return nil
		})
		if err != nil {
			return row{}, err
		}
		res, err := r.judge(ctx, fmt.Sprintf("%d × `kill -9`", kills))
		res.note("the slowest restart took %s", brief(slowestStart))
		return res, err
	})
	return []row{res}, err
}
