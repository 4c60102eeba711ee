package main

import (
	"context"
	"net/url"
	"time"

	"github.com/mailover/mailover/internal/sandbox"
)

var confirmDrill = drill{
	name:        "confirm",
	requirement: "With events set up, the primary takes mail and never answers. Every message ends as sent, and there is no copy at all.",
	idle:        true,
	run:         runConfirm,
}

func runConfirm(ctx context.Context, b *bench) ([]row, error) {
	return sideBySide(ctx, threeProviders, func(ctx context.Context, primary string) (row, error) {
		return b.withRig(ctx, setup{providers: ledBy(primary), events: true}, func(r rig) (row, error) {
			if err := r.primary.SetFault(sandbox.NoAnswer, 0); err != nil {
				return row{}, err
			}
			if err := (load{rate: 50, length: b.span(6 * time.Second)}).offer(ctx, r.ledger, r.submit); err != nil {
				return row{}, err
			}
			// A message that still waited for its event could yet be copied.
			ended := r.awaitListed(ctx, url.Values{"status": {"sent"}}, len(r.ledger.entries()))
			res, err := r.judge(ctx, primary+" first")
			unanswered := r.primary.Counts().Taken
			res.note("%d taken without an answer", unanswered)
			res.require(unanswered > 0, "the primary was never called")
			res.require(ended, "not every message ended as sent")
			res.requireNoCopies()
			return res, err
		})
	})
}
