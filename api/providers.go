package api

import (
	"errors"
	"net/http"

	"github.com/go-chi/chi/v5"

	"github.com/mailover/mailover/api/internal/intake"
	"github.com/mailover/mailover/failover"
	"github.com/mailover/mailover/internal/wire"
)

func (s *Server) providerOperations() []operation {
	one := map[int]any{http.StatusOK: wire.Provider{}}
	return []operation{{
		id: "listProviders", method: http.MethodGet, path: "/v1/providers", summary: "List providers",
		scopes: needRead, replies: map[int]any{http.StatusOK: wire.ProviderList{}}, handle: s.listProviders,
	}, {
		id: "pauseProvider", method: http.MethodPost, path: "/v1/providers/{name}/pause", summary: "Stop new calls to a provider",
		scopes: needAdmin, replies: one, handle: func(c *call) error { return s.setPaused(c, true) },
	}, {
		id: "resumeProvider", method: http.MethodPost, path: "/v1/providers/{name}/resume", summary: "Allow calls to a provider again",
		scopes: needAdmin, replies: one, handle: func(c *call) error { return s.setPaused(c, false) },
	}}
}

func (s *Server) listProviders(c *call) error {
	list := wire.ProviderList{Data: showEach(s.opts.Loop.Providers(), showProvider)}
	if err := s.opts.Loop.ConfigError(); err != nil {
		list.ConfigError = new(err.Error())
	}
	return c.reply(http.StatusOK, list)
}

func (s *Server) setPaused(c *call, paused bool) error {
	name := s.providerNamed(chi.URLParam(c.r, "name"))
	status, err := s.opts.Loop.SetPaused(c.r.Context(), name, paused)
	if errors.Is(err, failover.ErrUnknownProvider) {
		return problem(http.StatusNotFound, "not_found", err.Error())
	}
	if err != nil {
		return err
	}
	s.logger(c).Info("provider paused or resumed", "provider", name, "paused", paused, "client", c.client.Name)
	return c.reply(http.StatusOK, showProvider(status))
}

// providerNamed spells a provider's name as the configuration does.
func (s *Server) providerNamed(name string) string {
	return intake.AsConfigured(name, s.opts.Loop.Config().Providers)
}

func showProvider(p failover.ProviderStatus) wire.Provider {
	shown := wire.Provider{
		Name: p.Name, Type: p.Type, Rank: p.Rank,
		Circuit: string(p.Circuit), OpenUntil: showTime(p.OpenUntil), RestUntil: showTime(p.RestUntil),
		Paused: p.Paused, Stalled: p.Stalled, Tracked: p.Tracked, UnconfirmedSince: showTime(p.UnconfirmedSince),
		InFlight: p.InFlight, WorkingLimit: p.WorkingLimit, Concurrency: p.Concurrency, RetryTokens: p.RetryTokens,
		Limits: showEach(p.Limits, func(l failover.LimitStatus) wire.Limit {
			return wire.Limit{Count: l.Count, Period: string(l.Period), Left: l.Left}
		}),
	}
	if e := p.LastError; !p.LastErrorAt.IsZero() {
		shown.LastError = &wire.ProviderError{Outcome: e.Outcome.String(), Code: e.Code, Detail: e.Detail, At: showTime(p.LastErrorAt)}
	}
	return shown
}
