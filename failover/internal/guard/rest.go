package guard

import (
	"time"

	"github.com/mailover/mailover/providers"
)

// maxRest keeps one absurd Retry-After from silencing a provider for good.
const maxRest = 24 * time.Hour

// rest is a provider's own request to be left alone.
type rest struct {
	epoch   int
	until   time.Time
	guesses int // rests of our own choosing since the last success
}

// rest obeys a request to slow down, and returns the new end of the rest, if any.
func (p *Permit) rest(result providers.Result, healthy bool, now time.Time) time.Time {
	g, r := p.guard, &p.guard.rest
	current := p.restEpoch == r.epoch
	var wait time.Duration
	switch {
	case result.RetryAfter > 0 && !healthy:
		wait = min(result.RetryAfter, maxRest)
	case result.Outcome == providers.Throttled && current:
		wait = cooldown(g.rules.Circuit, r.guesses, g.jitter)
		r.guesses++
	case healthy && current:
		r.guesses = 0
	}
	if wait == 0 || !now.Add(wait).After(r.until) {
		return time.Time{}
	}
	r.epoch, r.until = r.epoch+1, now.Add(wait)
	return r.until
}
