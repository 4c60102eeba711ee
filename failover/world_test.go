package failover

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/mailover/mailover/config"
	"github.com/mailover/mailover/email"
	"github.com/mailover/mailover/providers"
)

// world is the providers' side of the simulation. It knows what they really
// did, whatever they told the gateway, and notes each rule that a call breaks.
type world struct {
	mu        sync.Mutex
	random    *rand.Rand
	providers map[string]*simulated
	// copies counts, for each message and recipient, the times that it was taken.
	copies map[string]map[string]int
	// taken says, for each attempt, whether its provider has the mail.
	taken    map[string]bool
	calledAt map[string][]time.Time
	owed     []providers.Event
	// dead is set while the gateway is being killed: it makes no calls, and
	// hears no replies.
	dead   bool
	broken map[string]bool
}

// simulated is a provider of the world.
type simulated struct {
	*world
	config.Provider
	// Of every 100 calls, trouble go wrong in the given way.
	fault   fault
	trouble int

	inFlight  int
	restSince time.Time
	restUntil time.Time
	uses      []use
}

type use struct {
	at            time.Time
	called, taken int
}

type fault int

const (
	refuses fault = iota
	throttles
	outOfCredit
	findsUnfit
	isSlow
	hangs
	takesAndHangs
	takesAndErrs
	defersOne
	dropsLater
	faultCount
)

func (w *world) intN(n int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.random.IntN(n)
}

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.intN(int(d))) }

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) violations() []string { return slices.Sorted(maps.Keys(w.broken)) }

func (*simulated) NewEventParser(string) (providers.EventParser, error) { return nil, nil }

func (s *simulated) Fit(shape email.Shape) error {
	if s.Name == "c" && len(shape.Recipients) > 2 {
		return fmt.Errorf("too many recipients")
	}
	return nil
}

func (s *simulated) Send(ctx context.Context, r providers.Request) providers.Result {
	var result providers.Result
	var delay time.Duration
	dead := false
	s.locked(func() {
		if dead = s.dead; !dead {
			s.admit(r)
			result, delay = s.handle(r)
		}
	})
	if dead {
		return result
	}
	answered := sleep(ctx, delay)
	s.locked(func() {
		s.inFlight--
		if until := time.Now().Add(result.RetryAfter); answered && !s.dead && result.RetryAfter > 0 && until.After(s.restUntil) {
			if !time.Now().Before(s.restUntil) {
				s.restSince = time.Now()
			}
			s.restUntil = until
		}
	})
	if !answered {
		return providers.Result{}
	}
	return result
}

// admit checks a call against the rules that protect the provider.
func (s *simulated) admit(r providers.Request) {
	now := time.Now()
	s.calledAt[r.MessageID] = append(s.calledAt[r.MessageID], now)
	s.uses = append(s.uses, use{at: now, called: len(r.Recipients)})
	if s.inFlight++; s.inFlight > s.Concurrency {
		s.broken["concurrency exceeded"] = true
	}
	// A call that began at the very moment of the reply could not have known of it.
	if now.After(s.restSince) && now.Before(s.restUntil) {
		s.broken["call before Retry-After"] = true
	}
}

func (s *simulated) checkLimits() {
	last := s.uses[len(s.uses)-1].at
	for _, limit := range s.Limits {
		n := 0
		for _, u := range s.uses {
			if limit.Period == config.Day && u.at.YearDay() == last.YearDay() {
				n += u.taken
			} else if limit.Period != config.Day && last.Sub(u.at) < limit.Period.Duration() {
				n += u.called
			}
		}
		if n > limit.Count {
			s.broken["limit exceeded"] = true
		}
	}
}

// handle does what the provider does with a call, and returns what it will say and when.
func (s *simulated) handle(r providers.Request) (result providers.Result, delay time.Duration) {
	defer s.checkLimits()
	result, delay = accepted, time.Duration(1+s.random.IntN(200))*time.Millisecond
	result.Provisional, result.Recipients = s.Name == "c", map[string]providers.Reply{}
	for _, to := range r.Recipients {
		if to.Email == "bad@example.com" {
			result.Recipients[to.Email] = providers.Reply{Outcome: providers.Rejected, Code: "550"}
		}
	}
	// Like a REST provider, all but b refuse the whole call for one bad address.
	if bad := len(result.Recipients); bad == len(r.Recipients) || bad > 0 && s.Name != "b" {
		result.Outcome = providers.Rejected
		return result, delay
	}

	says := result
	if s.random.IntN(100) < s.trouble {
		switch s.fault {
		case refuses:
			return reply(providers.Unavailable, "503"), delay
		case throttles:
			result = reply(providers.Throttled, "429")
			result.RetryAfter = time.Duration(s.random.IntN(20)) * time.Second
			return result, delay
		case outOfCredit:
			return reply(providers.AccountError, "401"), delay
		case findsUnfit:
			return reply(providers.Unfit, "413"), delay
		case hangs:
			return providers.Result{}, time.Hour
		case isSlow:
			delay *= 100
		case takesAndHangs:
			delay = time.Hour
		case takesAndErrs:
			says = reply(providers.Unknown, "500")
		case defersOne:
			if s.Name == "b" && len(r.Recipients) > len(result.Recipients)+1 {
				result.Recipients[r.Recipients[0].Email] = providers.Reply{Outcome: providers.Unavailable, Code: "451"}
			}
		default:
			if s.Name == "c" {
				s.taken[r.AttemptID] = false
				return says, delay
			}
		}
	}
	s.taken[r.AttemptID] = true
	if s.copies[r.MessageID] == nil {
		s.copies[r.MessageID] = map[string]int{}
	}
	for _, to := range r.Recipients {
		if result.For(to.Email).Outcome == providers.Accepted {
			s.copies[r.MessageID][to.Email]++
			s.uses[len(s.uses)-1].taken++
			if s.Events != nil {
				s.owed = append(s.owed, providers.Event{Type: providers.Delivered, Recipient: to.Email, AttemptID: r.AttemptID})
			}
		}
	}
	return says, delay
}

// resolving is a simulated provider that can be asked about an attempt.
type resolving struct{ *simulated }

func (s resolving) Resolve(_ context.Context, r providers.Request) (result providers.Result) {
	s.locked(func() {
		if taken, known := s.taken[r.AttemptID]; taken {
			result = accepted
		} else if known {
			result = reply(providers.Unavailable, "200")
		}
	})
	return result
}
