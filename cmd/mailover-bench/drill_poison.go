package main

import (
	"context"
	"time"
)

var poisonDrill = drill{
	name:        "poison",
	requirement: "Every third message always fails at the only provider, at 100 messages/s. It gets at most 1.2 calls a message, and the others' p99 is within 100 ms of a healthy run's.",
	run:         runPoison,
}

func runPoison(ctx context.Context, b *bench) ([]row, error) {
	type arm struct {
		name   string
		adjust func(int, *mail)
	}
	poison := func(i int, m *mail) {
		if i%3 == 2 {
			m.To = failingRecipient
		}
	}
	// In a shorter run, the tokens that a budget starts with would decide the ratio.
	length := max(b.span(15*time.Second), 4*time.Second)
	rows, err := sideBySide(ctx, []arm{{"healthy", nil}, {"every third fails", poison}}, func(ctx context.Context, a arm) (row, error) {
		return b.withRig(ctx, setup{providers: oneProvider}, func(r rig) (row, error) {
			if err := (load{rate: 100, length: length, adjust: a.adjust}).offer(ctx, r.ledger, r.submit); err != nil {
				return row{}, err
			}
			res, err := r.judge(ctx, a.name)
			res.requireNoCopies()
			res.require(res.callsPerMessage() <= 1.2, "over 1.2 calls a message")
			return res, err
		})
	})
	if err != nil {
		return nil, err
	}
	poisoned := &rows[1]
	poisoned.note("p99 is of the %d that can be sent", len(poisoned.waits))
	poisoned.requireAsFastAs(rows[0])
	return rows, nil
}
