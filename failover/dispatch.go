package failover

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mailover/mailover/deliverylog"
)

// dispatcher starts the calls for queued mail. It looks only at the head of each
// lane, which it keeps in memory, so a blocked lane costs no reads or writes.
type dispatcher struct {
	loop  *Loop
	alarm *alarm
	lanes map[deliverylog.Lane]*lane // its own goroutine's

	mu   sync.Mutex
	news map[deliverylog.Lane]time.Time // the earliest due time filed since the last pass
	// busyFrom is when the first message in any lane is due, or zero if there is none.
	busyFrom time.Time
}

type lane struct {
	// due has the first messages that are due. One may be out of date; the log
	// then refuses the claim.
	due []*deliverylog.Message
	// next is when the first of the others is due, or zero if there are none.
	next time.Time
	// refused is set once the head has been counted as held back by a budget.
	refused bool
}

// claim is a change that the dispatcher has decided on and not yet stored.
type claim struct {
	change *deliverylog.Change
	decision
}

func newDispatcher(l *Loop) *dispatcher {
	return &dispatcher{
		loop: l, alarm: newAlarm(), lanes: map[deliverylog.Lane]*lane{}, news: map[deliverylog.Lane]time.Time{},
		busyFrom: time.Unix(0, 0), // until the first pass
	}
}

// filed tells the dispatcher that a lane has a message due at some time.
func (d *dispatcher) filed(name deliverylog.Lane, due time.Time) {
	d.mu.Lock()
	d.news[name], d.busyFrom = earlier(d.news[name], due), earlier(d.busyFrom, due)
	d.mu.Unlock()
	d.alarm.set(due)
}

// idle reports whether no mail is due, so that a new message would overtake none.
func (d *dispatcher) idle(now time.Time) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.busyFrom.IsZero() || d.busyFrom.After(now)
}

func (d *dispatcher) noteBusy() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.busyFrom = time.Time{}
	for _, due := range d.news {
		d.busyFrom = earlier(d.busyFrom, due)
	}
	for _, ln := range d.lanes {
		if d.busyFrom = earlier(d.busyFrom, ln.next); len(ln.due) > 0 {
			d.busyFrom = earlier(d.busyFrom, ln.due[0].DueAt)
		}
	}
}

// pass takes permits for as much as can go, stores those attempts in one commit,
// and only then makes the calls.
func (d *dispatcher) pass(ctx context.Context) (time.Time, error) {
	if err := d.refill(ctx); err != nil {
		return time.Time{}, err
	}
	claims, next := d.plan(time.Now())
	if d.noteBusy(); len(claims) == 0 {
		return next, nil
	}
	changes := make([]*deliverylog.Change, len(claims))
	for i, c := range claims {
		changes[i] = c.change
		d.loop.inHand.hold(c.change.After.ID) // open for as long as the dispatcher runs
	}
	stored, err := d.loop.commit(ctx, changes...)
	for i, c := range claims {
		m, taken := c.change.After, err == nil && stored[i]
		if taken && c.permit != nil {
			go d.loop.deliver(c.change, c.decision)
			continue
		}
		if d.loop.inHand.release(m.ID); !taken {
			d.loop.abandon(c.decision)
			// What was read from this lane is out of date.
			before := c.change.Before
			*d.lanes[before.Lane] = lane{next: before.DueAt}
		}
	}
	if err == nil && slices.ContainsFunc(changes, func(c *deliverylog.Change) bool { return c.Overruled }) {
		err = d.loop.cluster.catchUp(ctx)
	}
	return time.Now(), err
}

// refill reads on in each lane that has nothing in memory and something due.
func (d *dispatcher) refill(ctx context.Context) error {
	d.mu.Lock()
	for name, due := range d.news {
		if d.lanes[name] == nil {
			d.lanes[name] = &lane{}
		}
		d.lanes[name].next = earlier(d.lanes[name].next, due)
	}
	clear(d.news)
	d.mu.Unlock()

	now := time.Now()
	for name, ln := range d.lanes {
		if ln.hungry(now) {
			batch, err := d.read(ctx, name, now)
			if err != nil {
				return err
			}
			ln.due, ln.next = batch.Messages, batch.Next
		}
	}
	maps.DeleteFunc(d.lanes, func(_ deliverylog.Lane, ln *lane) bool { return len(ln.due) == 0 && ln.next.IsZero() })
	return nil
}

// read takes this node's share of a lane or, if that has nothing due, a few of the
// others', whose nodes may be dead or held back.
func (d *dispatcher) read(ctx context.Context, name deliverylog.Lane, now time.Time) (deliverylog.Batch, error) {
	const fewOfOthers = 16
	queue := d.loop.opts.Log.Queue()
	batch, err := queue.For(d.loop.cluster.share()).Due(ctx, name, now, batchSize)
	if err != nil || len(batch.Messages) > 0 || batch.Next.IsZero() || batch.Next.After(now) {
		return batch, err
	}
	return queue.Due(ctx, name, now, fewOfOthers)
}

func (ln *lane) hungry(now time.Time) bool {
	return len(ln.due) == 0 && !ln.next.IsZero() && !ln.next.After(now)
}

// plan merges the lanes in order of precedence until each is blocked or empty.
// It also returns when there may be more to do.
func (d *dispatcher) plan(now time.Time) (claims []claim, next time.Time) {
	var open []*lane
	for _, ln := range d.lanes {
		if len(ln.due) > 0 {
			open = append(open, ln)
		} else {
			next = earlier(next, ln.next)
		}
	}
	p := d.loop.policy.Load()
	byHead := func(a, b *lane) int { return precedence(a.due[0], b.due[0]) }
	slices.SortFunc(open, byHead)
	for probing := true; len(open) > 0; {
		i := 0
		if probing {
			i, probing = p.nextProbe(open, now)
		}
		ln := open[i]
		open = slices.Delete(open, i, i+1)
		c, moves := d.consider(ln, now)
		if moves {
			claims, ln.due, ln.refused = append(claims, c), ln.due[1:], false
		} else {
			next = earlier(next, c.changesAt)
		}
		// What a lane has yet to read may outrank the other lanes for the next slot.
		// A lane that is only being refiled takes none, and must not hold them up.
		if c.permit != nil && ln.hungry(now) {
			break
		}
		if moves && len(ln.due) > 0 {
			i, _ = slices.BinarySearchFunc(open, ln, byHead)
			open = slices.Insert(open, i, ln)
		}
	}
	return claims, next
}

// consider decides on a lane's head, and reports whether that leaves the lane.
func (d *dispatcher) consider(ln *lane, now time.Time) (c claim, moves bool) {
	m := ln.due[0]
	c.change = m.Change(now)
	var err error
	if c.decision, err = d.loop.advance(c.change, now, true); err != nil {
		// Only a clock that was set back gets here. The message waits for it.
		d.loop.opts.Logger.Error("cannot advance a message", "message_id", m.ID, "error", err)
		c.changesAt = now.Add(storePause)
		return c, false
	}
	if !ln.refused {
		d.loop.noteRefusals(c.skipped)
		ln.refused = slices.ContainsFunc(c.skipped, func(s deliverylog.Skip) bool { return s.Reason == deliverylog.SkipBudget })
	}
	after := c.change.After
	return c, after.Status != deliverylog.Queued || after.Lane != m.Lane || !after.DueAt.Equal(m.DueAt)
}

// precedence orders messages by urgency, then the least tried first, then by age.
// Fresh mail comes after mail that is on its way, so that a backlog cannot starve
// that; budgets keep it from crowding out the fresh.
func precedence(a, b *deliverylog.Message) int {
	urgencies := deliverylog.Urgencies()
	worn := func(m *deliverylog.Message) int { return cmp.Or(wear(m), maxWear+1) }
	return cmp.Or(
		cmp.Compare(slices.Index(urgencies, a.Urgency), slices.Index(urgencies, b.Urgency)),
		cmp.Compare(worn(a), worn(b)), a.DueAt.Compare(b.DueAt), cmp.Compare(a.ID, b.ID),
	)
}
