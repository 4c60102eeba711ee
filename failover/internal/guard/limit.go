package guard

import (
	"context"
	"time"

	"github.com/mailover/mailover/config"
	"github.com/mailover/mailover/deliverylog"
)

// transit is how long a call may take to reach its provider. The provider's
// window starts when the call arrives, so ours must not start any sooner.
const transit = 500 * time.Millisecond

// Limit counts recipients against one of a provider's limits.
//
// A sliding limit is a rate, and counts every call, as providers do. A calendar
// limit is a quota, and counts only what was or may have been taken.
type Limit struct {
	config.Limit
	used int
	// entries holds what is counted, in order of expiry as nearly as matters: one
	// that expires out of turn is merely counted a little longer. There is one for
	// each call in a sliding limit, so never more than Count that count.
	entries []*entry
}

type entry struct {
	recipients int
	expires    time.Time
	low        bool // a quota that has been reported as nearly spent
}

// History is the record of past calls.
type History interface {
	Calls(ctx context.Context, provider string, since time.Time) ([]deliverylog.Call, error)
	Used(ctx context.Context, provider string, since time.Time) (int, error)
}

// LoadLimit returns a limit that already counts the provider's past calls.
func LoadLimit(ctx context.Context, history History, provider string, limit config.Limit, now time.Time) (*Limit, error) {
	l := &Limit{Limit: limit}
	if l.sliding() {
		calls, err := history.Calls(ctx, provider, now.Add(-l.Period.Duration()-transit))
		for _, call := range calls {
			l.charge(call.Recipients, call.StartedAt)
		}
		return l, err
	}
	start, _ := l.calendar(now)
	used, err := history.Used(ctx, provider, start)
	l.charge(used, now)
	l.turnedLow() // if it is, that was reported before the restart
	return l, err
}

func (l *Limit) sliding() bool { return l.Period != config.Day && l.Period != config.Month }

// calendar returns the start and end of the day or month that holds now.
func (l *Limit) calendar(now time.Time) (start, end time.Time) {
	year, month, day := now.UTC().Date()
	if l.Period == config.Day {
		start = time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
		return start, start.AddDate(0, 0, 1)
	}
	start = time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
	return start, start.AddDate(0, 1, 0)
}

func (l *Limit) expire(now time.Time) {
	for len(l.entries) > 0 && !l.entries[0].expires.After(now) {
		l.count(l.entries[0], -l.entries[0].recipients)
		l.entries = l.entries[1:]
	}
}

// count changes an entry, never below zero, where it stays once it has expired.
func (l *Limit) count(e *entry, recipients int) {
	recipients = max(recipients, -e.recipients)
	e.recipients, l.used = e.recipients+recipients, l.used+recipients
}

// roomAt returns when the call will fit, which is now if it does.
func (l *Limit) roomAt(ask Ask, now time.Time) time.Time {
	l.expire(now)
	// Bulk mail that is larger than its share may go when nothing else has.
	excess := l.used + ask.Recipients - max(bulkShare(l.Count, ask), ask.Recipients)
	at := now
	for _, e := range l.entries {
		if excess <= 0 {
			break
		}
		excess -= e.recipients
		if e.expires.After(at) {
			at = e.expires
		}
	}
	return at
}

// turnedLow reports, once a period, that nine tenths of a quota are spent.
func (l *Limit) turnedLow() bool {
	if l.sliding() || len(l.entries) == 0 || l.entries[0].low || l.used < l.Count-l.Count/10 {
		return false
	}
	l.entries[0].low = true
	return true
}

// charge is one call's part of an entry.
type charge struct {
	limit      *Limit
	entry      *entry
	recipients int
}

func (l *Limit) charge(recipients int, now time.Time) charge {
	if l.sliding() {
		l.entries = append(l.entries, &entry{expires: now.Add(transit + l.Period.Duration())})
	} else if l.expire(now); len(l.entries) == 0 {
		_, end := l.calendar(now)
		l.entries = append(l.entries, &entry{expires: end})
	}
	e := l.entries[len(l.entries)-1]
	l.count(e, recipients)
	return charge{l, e, recipients}
}

func (c charge) cancel() { c.limit.count(c.entry, -c.recipients) }

// settle corrects the charge once the call has ended.
func (c charge) settle(used int, now time.Time) {
	if !c.limit.sliding() {
		c.limit.count(c.entry, used-c.recipients)
	} else if sure := now.Add(c.limit.Period.Duration()); sure.Before(c.entry.expires) {
		c.entry.expires = sure // it has certainly arrived by now
	}
}
