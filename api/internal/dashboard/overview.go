package dashboard

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/mailover/mailover/deliverylog"
	"github.com/mailover/mailover/internal/wire"
)

// period is a range of the chart: how far back it goes, the time in one bar, and
// the time between the labels of its axis.
type period struct {
	Name, Label      string
	Span, Step, Tick time.Duration
}

var periods = []period{
	{"5m", "5 min", 5 * time.Minute, 5 * time.Second, time.Minute},
	{"1h", "1 h", time.Hour, time.Minute, 15 * time.Minute},
	{"6h", "6 h", 6 * time.Hour, 5 * time.Minute, time.Hour},
	{"24h", "24 h", 24 * time.Hour, 20 * time.Minute, 4 * time.Hour},
	{"7d", "7 days", 7 * 24 * time.Hour, 2 * time.Hour, 24 * time.Hour},
}

type overviewView struct {
	Summary     notice
	ConfigError *string

	Queued, Failed, Uncertain int
	QueueAge                  time.Duration

	Period    period
	Periods   []period
	Chart     chart
	Providers []providerCard
	// Traffic is how much longer test traffic will run.
	Traffic time.Duration
}

func (v *visit) overview() error {
	if !v.mayRead() {
		return v.redirect(messagesPath)
	}
	chosen := periods[max(0, slices.IndexFunc(periods, func(p period) bool { return p.Name == v.r.FormValue("range") }))]
	stats, err := get[wire.Stats](v, "/v1/stats", url.Values{
		"since": {time.Now().Add(chosen.Step - chosen.Span).UTC().Format(time.RFC3339)}, "step": {chosen.Step.String()},
	})
	if err != nil {
		return err
	}
	providers, err := v.providers()
	if err != nil {
		return err
	}
	cards, err := v.cards(providers.Data)
	if err != nil {
		return err
	}
	return v.render(http.StatusOK, "overview", "Overview", overviewView{
		Summary: summarize(cards), ConfigError: providers.ConfigError,
		Queued: stats.Queue.Depth, QueueAge: time.Duration(stats.Queue.AgeSeconds) * time.Second,
		Failed: stats.Messages[string(deliverylog.Failed)], Uncertain: stats.Messages[string(deliverylog.Uncertain)],
		Period: chosen, Periods: periods, Chart: newChart(&stats, namesOf(providers.Data), chosen.Tick),
		Providers: cards, Traffic: v.d.traffic.left(),
	})
}

func (v *visit) cards(providers []wire.Provider) (cards []providerCard, err error) {
	cards = make([]providerCard, len(providers))
	for i, p := range providers {
		cards[i] = providerCard{Provider: p, Colour: i % colours, State: stateOf(&p)}
		if cards[i].Latency, err = v.latency(p.Name); err != nil {
			return nil, err
		}
	}
	if !v.d.opts.Sandbox || !v.isAdmin() {
		return cards, nil
	}
	standIns, err := v.standIns()
	for _, standIn := range standIns {
		if i := slices.Index(namesOf(providers), standIn.Name); i >= 0 {
			cards[i].Fault = standIn.Fault
		}
	}
	return cards, err
}

// summarize says in a line what is wrong, and who takes the mail meanwhile.
func summarize(cards []providerCard) notice {
	var troubles []string
	for _, c := range cards {
		if c.State.Tone != good {
			troubles = append(troubles, c.Name+" is "+c.State.Label)
		}
	}
	if len(troubles) == 0 {
		return notice{good, "Every provider is ready."}
	}
	text := strings.Join(troubles, ", ") + ". "
	if i := slices.IndexFunc(cards, func(c providerCard) bool { return c.State.Tone == good && c.Rank > 0 }); i >= 0 {
		return notice{warn, text + cards[i].Name + " is the first that is ready."}
	}
	return notice{bad, text + "No provider in the priority is ready."}
}
