package dashboard

import (
	"cmp"
	"net/url"
	"slices"

	"github.com/mailover/mailover/failover"
	"github.com/mailover/mailover/internal/sandbox"
	"github.com/mailover/mailover/internal/wire"
)

// latencyCalls is how many of a provider's latest calls its latency is the median of.
const latencyCalls = "25"

// providerCard is a provider as the overview shows it.
type providerCard struct {
	wire.Provider
	// Colour is that of its bars in the chart.
	Colour int
	State  state
	// Latency is in milliseconds, and nil before the first call has ended.
	Latency *int64
	// Fault is its stand-in's, and empty outside the sandbox.
	Fault sandbox.Fault
}

// state is the one thing that most needs saying about a provider.
type state struct {
	Tone       tone
	Label, Why string
}

// providers returns none to a visitor who may not see them.
func (v *visit) providers() (wire.ProviderList, error) {
	if !v.mayRead() {
		return wire.ProviderList{}, nil
	}
	return get[wire.ProviderList](v, "/v1/providers", nil)
}

func namesOf(providers []wire.Provider) (names []string) {
	for _, p := range providers {
		names = append(names, p.Name)
	}
	return names
}

func stateOf(p *wire.Provider) state {
	switch circuit := failover.Circuit(p.Circuit); {
	case p.Paused:
		return state{plain, "paused", "It gets no mail until it is resumed."}
	case circuit == failover.CircuitOpen && !p.OpenUntil.IsZero():
		return state{bad, "failing", "Passed over. Its next probe is " + ago(p.OpenUntil) + "."}
	case circuit != failover.CircuitClosed:
		return state{warn, "on trial", "It was failing. One message at a time tests it."}
	case !p.RestUntil.IsZero():
		return state{warn, "resting", "It asked to be left alone. That ends " + ago(p.RestUntil) + "."}
	case p.Stalled:
		return state{warn, "stalled", "It has stopped answering, and drops to last place."}
	case !p.UnconfirmedSince.IsZero():
		return state{warn, "silent", "It accepts mail, and reports none delivered."}
	case slices.ContainsFunc(p.Limits, func(l wire.Limit) bool { return l.Left == 0 }):
		return state{warn, "at its limit", "Mail waits for room, or overflows."}
	case p.Rank == 0:
		return state{good, "ready", "Outside the priority: only routed mail goes here."}
	case p.Rank == 1:
		return state{good, "ready", "First choice for mail."}
	}
	return state{good, "ready", "Takes the mail that those before it cannot."}
}

func (v *visit) latency(provider string) (*int64, error) {
	list, err := get[wire.List[wire.Attempt]](v, "/v1/attempts", url.Values{"provider": {provider}, "limit": {latencyCalls}})
	ended := slices.DeleteFunc(list.Data, func(a wire.Attempt) bool { return a.DurationMS == nil })
	if len(ended) == 0 {
		return nil, err
	}
	slices.SortFunc(ended, func(a, b wire.Attempt) int { return cmp.Compare(*a.DurationMS, *b.DurationMS) })
	return ended[len(ended)/2].DurationMS, nil
}

// steer pauses or resumes a provider.
func (v *visit) steer(action, done string) error {
	var p wire.Provider
	err := v.post("/v1/providers/"+v.segment("name")+"/"+action, nil, &p)
	return v.finish(err, p.Name+" is "+done+".")
}
