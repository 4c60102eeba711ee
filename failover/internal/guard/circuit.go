package guard

import (
	"time"

	"github.com/mailover/mailover/config"
)

// A provider that fails half its calls is as good as down, even if the failures
// never come in a row.
const (
	windowSeconds  = 30
	windowMinCalls = 20
)

// State is the position of a circuit.
type State string

// The states of a circuit.
const (
	Closed   State = "closed"
	Open     State = "open"
	HalfOpen State = "half_open"
)

type circuit struct {
	epoch int

	tripped   bool
	openUntil time.Time
	openings  int // since the last success
	probing   bool

	streak int
	window []tally // the oldest first
}

// tally counts the calls of about one second.
type tally struct {
	from            time.Time
	calls, failures int
}

func (c *circuit) state(now time.Time) State {
	switch {
	case !c.tripped:
		return Closed
	case now.Before(c.openUntil):
		return Open
	default:
		return HalfOpen
	}
}

func (c *circuit) open(until time.Time) {
	*c = circuit{epoch: c.epoch + 1, tripped: true, openUntil: until, openings: c.openings + 1}
}

func (c *circuit) close() { *c = circuit{epoch: c.epoch + 1} }

func (c *circuit) succeed(now time.Time) {
	c.streak = 0
	c.current(now).calls++
}

// fail counts a failed call, and reports whether the circuit should open.
func (c *circuit) fail(rules config.Circuit, now time.Time) bool {
	c.current(now).calls++
	return c.retract(rules, now)
}

// retract is fail for a call that has been counted already, as a success.
func (c *circuit) retract(rules config.Circuit, now time.Time) bool {
	c.streak++
	c.current(now).failures++
	var calls, failures int
	for _, t := range c.window {
		calls, failures = calls+t.calls, failures+t.failures
	}
	return c.streak >= rules.Failures || calls >= windowMinCalls && 2*failures >= calls
}

func (c *circuit) current(now time.Time) *tally {
	for len(c.window) > 0 && now.Sub(c.window[0].from) > windowSeconds*time.Second {
		c.window = c.window[1:]
	}
	if n := len(c.window); n == 0 || now.Sub(c.window[n-1].from) >= time.Second {
		c.window = append(c.window, tally{from: now})
	}
	return &c.window[len(c.window)-1]
}

// cooldown is how long to leave a provider alone after it has failed some
// earlier cooldowns. Jitter keeps gateways from all probing at the same moment.
func cooldown(rules config.Circuit, earlier int, jitter Jitter) time.Duration {
	d := Doubled(rules.OpenFor, earlier, rules.MaxOpenFor)
	return max(rules.OpenFor, d-jitter(d/4+1))
}

// Doubled returns base doubled some times, but no more than ceiling.
func Doubled(base time.Duration, times int, ceiling time.Duration) time.Duration {
	if base > ceiling>>times {
		return ceiling
	}
	return base << times
}
