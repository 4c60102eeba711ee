package failover

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mailover/mailover/config"
	"github.com/mailover/mailover/deliverylog"
	"github.com/mailover/mailover/providers"
)

var seeds = flag.Int("seeds", 8, "how many seeds the simulation runs")

// A seed fixes the traffic, faults, reloads, cancels and crashes. The order of
// goroutines that wake at the same instant is left to the scheduler.
func TestSimulation(t *testing.T) {
	t.Parallel()
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			if broken := simulate(t, seed, plant{}); len(broken) > 0 {
				t.Errorf("broken: %q", broken)
			}
		})
	}
}

// plant is a fault put into the gateway on purpose.
type plant struct {
	result     func(providers.Result) providers.Result
	provider   func(*config.Provider)
	submission edit
}

func TestSimulationCatchesPlantedFaults(t *testing.T) {
	t.Parallel()
	for want, fault := range map[string]plant{
		"unflagged copy": {result: func(r providers.Result) providers.Result {
			if r.Outcome == providers.Unknown {
				r.Outcome = providers.Unavailable // as if a timeout proved a refusal
			}
			return r
		}},
		"lost": {result: func(r providers.Result) providers.Result {
			if r.Outcome == providers.AccountError {
				r.Outcome = providers.Accepted
			}
			return r
		}},
		"call before Retry-After": {result: func(r providers.Result) providers.Result {
			r.RetryAfter /= 4
			return r
		}},
		"limit exceeded":       {provider: func(p *config.Provider) { p.Limits = nil }},
		"concurrency exceeded": {provider: func(p *config.Provider) { p.Concurrency++ }},
		"held mail went twice": {submission: func(s *deliverylog.Submission) { s.OnUnknown = deliverylog.Resend }},
		"call after expiry":    {submission: func(s *deliverylog.Submission) { s.ExpiresAt = time.Time{} }},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			for seed := range 20 {
				if slices.Contains(simulate(t, seed, fault), want) {
					return
				}
			}
			t.Error("the simulation did not notice")
		})
	}
}

type plantedSender struct {
	*simulated
	change func(providers.Result) providers.Result
}

func (p plantedSender) Send(ctx context.Context, r providers.Request) providers.Result {
	return p.change(p.simulated.Send(ctx, r))
}

type simulation struct {
	*gateway
	world *world
	// script draws the events, so that they do not depend on the order of calls.
	script    *rand.Rand
	plant     plant
	ids       []string
	submitted map[string]deliverylog.Submission
}

// simulate returns the invariants that a random history broke.
func simulate(t *testing.T, seed int, fault plant) (broken []string) {
	synctest.Test(t, func(t *testing.T) {
		s := newSimulation(t, uint64(seed), fault)
		s.start()
		for range 250 {
			s.event()
			s.reportSome()
			pass(time.Duration(s.script.ExpFloat64() * float64(time.Second)))
		}
		s.world.locked(func() {
			for _, p := range s.world.providers {
				p.trouble = 0
			}
		})
		pass(3 * time.Hour)
		for _, id := range s.ids {
			s.check(s.get(id), s.submitted[id])
		}
		if s.Queued() != 0 || s.status("a").InFlight+s.status("b").InFlight+s.status("c").InFlight != 0 {
			s.world.broken["a count of work leaked"] = true
		}
		broken = s.world.violations()
	})
	return broken
}

func newSimulation(t *testing.T, seed uint64, fault plant) *simulation {
	w := &world{
		random: rand.New(rand.NewPCG(seed, 1)), providers: map[string]*simulated{}, copies: map[string]map[string]int{},
		taken: map[string]bool{}, calledAt: map[string][]time.Time{}, broken: map[string]bool{},
	}
	s := &simulation{
		gateway: newGateway(t), world: w, script: rand.New(rand.NewPCG(seed, 2)), plant: fault,
		submitted: map[string]deliverylog.Submission{},
	}
	s.cfg.Retry.GiveUpAfter = time.Hour
	limits := [][]config.Limit{nil, {{Count: 4, Period: config.Second}}, {{Count: 40, Period: config.Minute}}, {{Count: 120, Period: config.Day}}}
	for _, name := range s.cfg.Priority.Names() {
		s.provider(name, func(p *config.Provider) {
			p.Concurrency, p.Timeout, p.Limits = 1+s.script.IntN(5), 10*time.Second, limits[s.script.IntN(len(limits))]
			if name == "a" && seed%2 == 1 {
				p.Events = &config.Events{ConfirmWithin: 10 * time.Second, SilentAfter: 30 * time.Second, Demote: true}
			}
			w.providers[name] = &simulated{world: w, Provider: *p}
			if fault.provider != nil {
				fault.provider(p)
			}
		})
	}
	s.options.jitter = w.upTo
	s.options.NewSender = func(p config.Provider) (providers.Sender, error) {
		switch provider := w.providers[p.Name]; {
		case p.Name == "c":
			return resolving{provider}, nil
		case fault.result != nil:
			return plantedSender{provider, fault.result}, nil
		default:
			return provider, nil
		}
	}
	return s
}

func (s *simulation) event() {
	ctx, pick := context.Background(), s.script.IntN
	name := []string{"a", "b", "c"}[pick(3)]
	switch n := pick(100); {
	case n < 50 || len(s.ids) == 0:
		for range 1 + pick(4) {
			s.submitOne()
		}
	case n < 70:
		s.world.locked(func() {
			p := s.world.providers[name]
			p.fault, p.trouble = fault(pick(int(faultCount))), []int{0, 30, 100}[pick(3)]
		})
	case n < 80:
		// Refusals are part of the history.
		_, _ = s.Cancel(ctx, s.get(s.ids[len(s.ids)-1-pick(min(len(s.ids), 10))]))
	case n < 86:
		_, _ = s.Retry(ctx, s.get(s.ids[pick(len(s.ids))]), RetryOptions{})
	case n < 91:
		s.cfg.Priority = config.InOrder("a", "b", "c")
		s.script.Shuffle(3, func(i, j int) { s.cfg.Priority[i], s.cfg.Priority[j] = s.cfg.Priority[j], s.cfg.Priority[i] })
		s.cfg.Routes = []config.Route{{
			Match: config.Match{Urgencies: []string{"high"}}, Priority: config.Priority{slices.Concat(s.cfg.Priority[1:]...)},
		}}[:pick(2)]
		s.cfg.Priority = s.cfg.Priority[:1+pick(3)]
		s.reload()
	case n < 94:
		_, err := s.SetPaused(ctx, name, pick(3) == 0)
		s.must(err)
	case n < 99:
		// With no wait after the submission, the crash races with its claim.
		s.submitOne()
		s.world.locked(func() { s.world.dead = true })
		s.crash()
		s.world.locked(func() { s.world.dead = false })
		s.start()
	default:
		s.must(s.stop())
		s.crash()
		s.start()
	}
}

// reportSome delivers some of the events that are owed, late, out of order and
// sometimes twice.
func (s *simulation) reportSome() {
	var events []providers.Event
	s.world.locked(func() {
		s.world.owed = slices.DeleteFunc(s.world.owed, func(e providers.Event) bool {
			n := s.world.random.IntN(8)
			if n < 3 {
				events = append(events, e)
			}
			return n < 2
		})
	})
	s.must(s.Report(context.Background(), "a", events))
}

func (s *simulation) submitOne() {
	pick := s.script.IntN
	people := []string{"ann@example.com", "bo@example.com", "cy@example.com", "bad@example.com"}
	first := pick(4)
	edits := []edit{to(people[first:min(4, first+1+pick(3)*pick(2))]...), urgency(deliverylog.Urgencies()[pick(3)])}
	for _, optional := range []edit{hold, sendIn(time.Duration(pick(20)) * time.Second), expiresIn(time.Duration(21+pick(20)) * time.Second)} {
		if pick(4) == 0 {
			edits = append(edits, optional)
		}
	}
	asked := submission(edits...)
	given := asked
	if s.plant.submission != nil {
		s.plant.submission(&given)
	}
	if receipt := s.Submit(context.Background(), given)[0]; receipt.Err == nil {
		s.ids, s.submitted[receipt.Message.ID] = append(s.ids, receipt.Message.ID), asked
	}
}

// check holds the log's account of a message to what the providers really did.
func (s *simulation) check(m *deliverylog.Message, asked deliverylog.Submission) {
	note := func(invariant string, broken bool) {
		if broken {
			s.world.broken[invariant] = true
			s.t.Logf("%s: %s", invariant, story(m))
		}
	}
	note("did not end", !m.Status.Ended())
	for _, r := range m.Recipients {
		copies := s.world.copies[m.ID][r.Email]
		shownSent := r.Status == deliverylog.RecipientSent || r.Status == deliverylog.RecipientDelivered
		note("lost", shownSent && copies == 0)
		note("taken, but not shown as sent or uncertain", copies > 0 && !shownSent && r.Status != deliverylog.RecipientUncertain)
		note("failed or canceled mail was taken", copies > 0 && (m.Status == deliverylog.Failed || m.Status == deliverylog.Canceled))
		note("unflagged copy", copies > 1 && !m.PossibleDuplicate)
		note("held mail went twice", copies > 1 && asked.OnUnknown == deliverylog.Hold)
	}
	note("call without an attempt", len(s.world.calledAt[m.ID]) > len(m.Attempts))
	for _, at := range s.world.calledAt[m.ID] {
		note("call before send_at", at.Before(asked.SendAt))
		note("call after expiry", at.After(m.ExpiresAt) || !asked.ExpiresAt.IsZero() && at.After(asked.ExpiresAt))
	}
}
