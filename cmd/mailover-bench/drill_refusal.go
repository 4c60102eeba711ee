package main

import (
	"context"
	"time"

	"github.com/mailover/mailover/internal/sandbox"
)

var refusalDrill = drill{
	name:        "refusal",
	requirement: "The primary refuses connections, or answers 503, 401 or 429, at 200 messages/s. None is lost or doubled, and p99 is within 100 ms of a healthy run's.",
	run:         runRefusal,
}

func runRefusal(ctx context.Context, b *bench) ([]row, error) {
	arms := []struct {
		name  string
		fault sandbox.Fault
	}{
		{"healthy", sandbox.None}, {"refuses connections", sandbox.Refuse},
		{"503", sandbox.Down}, {"401", sandbox.OutOfCredit}, {"429", sandbox.Throttled},
	}
	// One at a time, because their latencies are compared.
	rows := make([]row, len(arms))
	for i, arm := range arms {
		var err error
		rows[i], err = b.withRig(ctx, setup{providers: threeProviders}, func(r rig) (row, error) {
			return refuse(ctx, b, r, arm.name, arm.fault)
		})
		if err != nil {
			return nil, err
		}
		rows[i].requireAsFastAs(rows[0])
	}
	return rows, nil
}

func refuse(ctx context.Context, b *bench, r rig, arm string, fault sandbox.Fault) (row, error) {
	// The fault meets open connections, but no call in flight: a reply that is cut
	// off belongs to the no-answer drill.
	if err := (load{series: "-before", rate: 200, length: b.span(time.Second / 2)}).offer(ctx, r.ledger, r.submit); err != nil {
		return row{}, err
	}
	r.drain(ctx, quiet/4)
	before := r.primary.Counts()
	if err := r.primary.SetFault(fault, 0); err != nil {
		return row{}, err
	}
	// Long enough for the circuit's first probe.
	if err := (load{rate: 200, length: b.span(7 * time.Second)}).offer(ctx, r.ledger, r.submit); err != nil {
		return row{}, err
	}
	res, err := r.judge(ctx, arm)
	res.requireNoCopies()
	if fault != sandbox.None {
		res.note("calls that reached the primary: %d", r.primary.Counts().Calls-before.Calls)
	}
	return res, err
}
