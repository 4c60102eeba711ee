package failover

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/mailover/mailover/config"
	"github.com/mailover/mailover/failover/internal/guard"
	"github.com/mailover/mailover/providers"
)

// Circuit is the position of a provider's circuit.
type Circuit string

// The positions of a circuit.
const (
	CircuitClosed   = Circuit(guard.Closed)   // calls go through
	CircuitOpen     = Circuit(guard.Open)     // none does
	CircuitHalfOpen = Circuit(guard.HalfOpen) // one at a time does, as a probe
)

// ProviderStatus is a provider's state at one moment.
type ProviderStatus struct {
	Name string
	Type string
	// Rank counts from 1 in the main priority. It is 0 for a provider left out of it.
	Rank int

	Circuit Circuit
	// OpenUntil and RestUntil are zero unless they lie ahead.
	OpenUntil time.Time
	RestUntil time.Time
	Paused    bool
	Stalled   bool
	// Tracked is set if the provider's events are set up, and UnconfirmedSince while
	// it accepts mail and reports none delivered.
	Tracked          bool
	UnconfirmedSince time.Time

	InFlight     int
	WorkingLimit int
	Concurrency  int
	RetryTokens  int
	Limits       []LimitStatus

	// LastErrorAt is zero, and LastError empty, if there has been none.
	LastError   providers.Reply
	LastErrorAt time.Time
}

// LimitStatus is one of a provider's limits, and the recipients left of it.
type LimitStatus struct {
	config.Limit
	Left int
}

// Providers returns every provider's state: in order of priority, then the rest.
func (l *Loop) Providers() []ProviderStatus {
	p, now := l.policy.Load(), time.Now()
	ranked := p.Priority.Names()
	all := make([]ProviderStatus, 0, len(p.providers))
	for _, name := range ranked {
		all = append(all, p.status(name, now))
	}
	for _, name := range slices.Sorted(maps.Keys(p.providers)) {
		if !slices.Contains(ranked, name) {
			all = append(all, p.status(name, now))
		}
	}
	return all
}

func (p *policy) status(name string, now time.Time) ProviderStatus {
	provider := p.providers[name]
	g := provider.guard.Status(now)
	s := ProviderStatus{
		Name: name, Type: provider.Type,
		Rank: 1 + slices.IndexFunc(p.Priority, func(rank config.Rank) bool {
			return slices.ContainsFunc(rank, func(s config.Share) bool { return s.Provider == name })
		}),
		Circuit: Circuit(g.Circuit), OpenUntil: g.OpenUntil, RestUntil: g.RestUntil, Paused: g.Paused, Stalled: g.Stalled,
		Tracked: provider.Events != nil, UnconfirmedSince: g.SilentSince,
		InFlight: g.InFlight, WorkingLimit: g.WorkingLimit, Concurrency: provider.Concurrency, RetryTokens: g.Tokens,
	}
	for _, limit := range provider.Limits {
		s.Limits = append(s.Limits, LimitStatus{Limit: limit, Left: g.Left[limit.Period]})
	}
	if g.LastError != nil {
		s.LastError, s.LastErrorAt = g.LastError.Reply, g.LastError.At
	}
	return s
}

// SetPaused stops or allows new calls to a provider, across restarts.
func (l *Loop) SetPaused(ctx context.Context, name string, paused bool) (ProviderStatus, error) {
	l.admin.Lock()
	defer l.admin.Unlock()
	p := l.policy.Load()
	if p.providers[name] == nil {
		return ProviderStatus{}, ErrUnknownProvider
	}
	if err := l.opts.Log.Providers().SetPaused(ctx, name, paused); err != nil {
		return ProviderStatus{}, err
	}
	p.providers[name].guard.SetPaused(paused)
	l.dispatcher.alarm.ring()
	return p.status(name, time.Now()), nil
}
