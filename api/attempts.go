package api

import (
	"net/http"

	"github.com/mailover/mailover/api/internal/intake"
	"github.com/mailover/mailover/deliverylog"
	"github.com/mailover/mailover/internal/wire"
	"github.com/mailover/mailover/providers"
)

func (s *Server) attemptOperations() []operation {
	return []operation{{
		id: "listAttempts", method: http.MethodGet, path: "/v1/attempts", summary: "List attempts",
		scopes: needRead, handle: s.listAttempts,
		params: listParams(
			textParam("provider", "Was made at this provider."),
			choiceParam("outcome", "Has this outcome.", providers.Outcomes()),
		),
		replies: map[int]any{http.StatusOK: wire.List[wire.Attempt]{}},
	}}
}

func (s *Server) listAttempts(c *call) error {
	q := c.query
	filter := deliverylog.AttemptFilter{
		Provider: intake.AsConfigured(q.text("provider"), s.opts.Loop.Config().Providers),
		Since:    q.time("since"),
		Until:    q.time("until"),
	}
	if outcome, given := choice(q, "outcome", providers.Outcomes()); given {
		filter.Outcome = &outcome
	}
	page := q.page()
	if err := q.err(); err != nil {
		return err
	}
	attempts, next, err := s.opts.Log.Search().Attempts(c.r.Context(), filter, page)
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, showList(attempts, next, showAttempt))
}
