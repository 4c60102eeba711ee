package guard

import "time"

const (
	// silentCalls is how many accepted calls must all go undelivered. One or two may
	// just be for a slow mailbox.
	silentCalls = 3
	// A demoted provider gets this many calls in each SilentAfter, since only a
	// delivery can show that it is back.
	trickleCalls = 10
)

// silence watches for a provider that accepts mail and delivers none.
type silence struct {
	deliveredAt time.Time
	// accepted counts the calls begun since then, first is when the first of them
	// began, and countFrom when there were enough.
	accepted         int
	first, countFrom time.Time

	// marked is when the silence began, once that has been stored.
	marked    time.Time
	trickleAt time.Time
}

func (s *silence) accept(began, now time.Time) {
	if !began.After(s.deliveredAt) {
		return // the delivery may have been this call's own
	}
	switch s.accepted++; s.accepted {
	case 1:
		s.first = began
	case silentCalls:
		s.countFrom = now
	}
}

// Delivered tells the guard that the provider has reported a delivery.
func (g *Guard) Delivered(now time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.silence.deliveredAt, g.silence.accepted = now, 0
}

// DeliveredAt returns when the provider last reported a delivery.
func (g *Guard) DeliveredAt() time.Time {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.silence.deliveredAt
}

// Silence returns since when the provider has been silent, or the zero time if it
// is not, and whether it is marked as silent.
func (g *Guard) Silence(now time.Time) (since time.Time, marked bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := &g.silence
	switch marked = !s.marked.IsZero(); {
	case g.rules.SilentAfter == 0:
	case marked && s.deliveredAt.Before(s.marked):
		since = s.marked
	case !marked && s.accepted >= silentCalls && now.Sub(s.countFrom) >= g.rules.SilentAfter:
		since = s.first
	}
	return since, marked
}

// MarkSilent marks the provider as silent since a time or, with the zero time, as not.
func (g *Guard) MarkSilent(since time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.silence.marked = since
}

// Demoted reports whether the provider is in last place for its silence. With
// trickle set, it is not whenever it is due one of its few calls.
func (g *Guard) Demoted(trickle bool, now time.Time) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.rules.Demote && !g.silence.marked.IsZero() && (!trickle || now.Before(g.silence.trickleAt))
}
