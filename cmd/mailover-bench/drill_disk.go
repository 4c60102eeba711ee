package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/mailover/mailover/internal/sandbox"
)

var diskDrill = drill{
	name:        "disk",
	requirement: "The disk fills, at 100 messages/s. Intake answers 503 while it is full and recovers unaided. None is lost, and no copy goes unflagged.",
	run:         runDisk,
}

// disk is a place for a database whose writes can be made to fail.
type disk struct {
	method string
	// fill and free take the id of the process that writes.
	fill, free func(pid int) error
	close      func() error
}

func runDisk(ctx context.Context, b *bench) ([]row, error) {
	dir, err := os.MkdirTemp(b.dir, "disk-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	d, err := newDisk(dir, !b.noMount)
	if err != nil {
		return nil, err
	}
	res, err := b.withRig(ctx, setup{providers: threeProviders, dataDir: dir}, func(r rig) (row, error) {
		// Calls are in flight as it fills, so that some verdicts cannot be stored.
		r.primary.SetCapacity(sandbox.Capacity{Work: 100 * time.Millisecond})
		var recovery time.Duration
		err := load{rate: 100}.offerDuring(ctx, r.ledger, r.insist, func() (err error) {
			recovery, err = fillForAWhile(ctx, b, r, d)
			return err
		})
		if err != nil {
			return row{}, err
		}
		res, err := r.judge(ctx, d.method)
		res.note("%d answers of 503 with `Retry-After`; mail moved again %s after there was room", r.unavailable.Load(), brief(recovery))
		return res, err
	})
	return []row{res}, errors.Join(err, d.close())
}

// fillForAWhile returns how long mail took to move once there was room again.
func fillForAWhile(ctx context.Context, b *bench, r rig, d disk) (time.Duration, error) {
	pid := r.gateway.cmd.Process.Pid
	if err := errors.Join(sleep(ctx, b.span(2*time.Second)), d.fill(pid)); err != nil {
		return 0, err
	}
	// SQLite can go on for a while in space that it already has.
	if !eventually(ctx, patience, func() bool { return r.unavailable.Load() > 0 }) {
		return 0, errors.New("intake never answered 503 with a Retry-After")
	}
	if err := sleep(ctx, b.span(5*time.Second)); err != nil {
		return 0, err
	}
	calls, freed := r.primary.Counts().Calls, time.Now()
	if err := d.free(pid); err != nil {
		return 0, err
	}
	if !eventually(ctx, patience, func() bool { return r.primary.Counts().Calls > calls }) {
		return 0, errors.New("no mail moved once there was room")
	}
	return time.Since(freed), sleep(ctx, b.span(2*time.Second))
}
