package api

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mailover/mailover/internal/sandbox"
	"github.com/mailover/mailover/internal/wire"
)

// list returns the ids of the messages that match.
func (g *gateway) list(key, query string) []string {
	g.t.Helper()
	page := decode[wire.List[wire.Message]](g.get(key, messages+"?"+query), 200)
	return showEach(page.Data, func(m wire.Message) string { return m.ID })
}

func TestScopesDecideWhoMayDoWhat(t *testing.T) {
	g := start(t, settings{})
	m := messages + "/" + g.submit(shop, mail(), waiting).ID
	keys := []string{"", "wrong", shop, news, reader, support, admin}
	for route, want := range map[string][]int{
		"GET " + m:                          {401, 401, 200, 404, 200, 200, 200},
		"GET " + m + "/content":             {401, 401, 200, 404, 403, 403, 200},
		"POST " + m + "/cancel":             {401, 401, 409, 404, 403, 403, 409},
		"POST " + m + "/retry":              {401, 401, 403, 403, 403, 403, 409},
		"POST " + m + "/resolve":            {401, 401, 403, 403, 403, 403, 422},
		"POST /v1/messages":                 {401, 401, 400, 400, 403, 400, 400},
		"POST /v1/messages/batch":           {401, 401, 400, 400, 403, 400, 400},
		"GET /v1/attempts":                  {401, 401, 403, 403, 200, 200, 200},
		"GET /v1/providers":                 {401, 401, 403, 403, 200, 200, 200},
		"POST /v1/providers/smtp2go/pause":  {401, 401, 403, 403, 403, 403, 200},
		"POST /v1/providers/smtp2go/resume": {401, 401, 403, 403, 403, 403, 200},
		"GET /sandbox/mail":                 {401, 401, 403, 403, 403, 403, 200},
		"GET /readyz":                       {200, 200, 200, 200, 200, 200, 200},
	} {
		method, path, _ := strings.Cut(route, " ")
		equal(t, route, showEach(keys, func(key string) int { return g.do(method, key, path, nil).status }), want)
	}
	equal(t, "lengths of lists", []int{len(g.list(shop, "")), len(g.list(news, "")), len(g.list(news, "client=shop")), len(g.list(reader, ""))}, []int{1, 0, 0, 1})
}

func TestReloadedKeysApplyAtOnce(t *testing.T) {
	g := start(t, settings{})
	g.submit(shop, mail())
	cfg := g.config(settings{})
	delete(cfg.Clients, "shop")
	check(t, g.loop.Reload(t.Context(), cfg))
	r := g.post(shop, messages, mail())
	r.refused(401, "unauthorized")
	if !strings.HasPrefix(r.header.Get("WWW-Authenticate"), "Bearer") {
		t.Error("the 401 has no challenge")
	}
}

func TestFiltersSelectMessages(t *testing.T) {
	g := start(t, settings{})
	sent := g.submit(shop, mailTo("ann+x@example.com", `"tags": "a b"`), keyed, waiting)
	failed := g.submit(admin, mailTo("reject@example.com", `"via": "smtp2go"`), waiting).ID
	queued := g.submit(news, mailTo("+1555@example.com", later)).ID
	all := []string{queued, failed, sent.ID}
	since := sent.CreatedAt.In(time.FixedZone("", 7200)).Format(time.RFC3339Nano)
	for query, want := range map[string][]string{
		"status=&tag=&limit=":         all,
		"Status=%20SENT":              {sent.ID},
		"reason=rejected":             {failed},
		"recipient=Ann+x@example.com": {sent.ID},
		"recipient=+1555@example.com": {queued},
		"recipient_status=pending":    {queued},
		"from=shop@example.com":       all,
		"from=ann@example.com":        nil,
		"provider=SMTP2GO":            {failed},
		"tag=a+b":                     {sent.ID},
		"client=news":                 {queued},
		"idempotency_key=order-42":    {sent.ID},
		"possible_duplicate=true":     nil,
		"possible_duplicate=False":    all,
		"since=" + since:              all,
		"until=" + since:              nil,
		"since=2900-01-01":            nil,

		"provider_message_id=" + sent.Attempts[0].ProviderMessageID: {sent.ID},
	} {
		equal(t, query, g.list(reader, query), want)
	}

	first := decode[wire.List[wire.Message]](g.get(reader, messages+"?limit=2"), 200)
	equal(t, "second page", g.list(reader, "cursor="+*first.NextCursor), all[2:])
	attempts := func(query string) wire.List[wire.Attempt] {
		return decode[wire.List[wire.Attempt]](g.get(reader, "/v1/attempts?"+query), 200)
	}
	for query, want := range map[string]string{
		"outcome=rejected": failed, "provider=sendgrid": sent.ID, "cursor=" + *attempts("limit=1").NextCursor: sent.ID,
	} {
		equal(t, query, showEach(attempts(query).Data, func(a wire.Attempt) string { return a.MessageID }), []string{want})
	}
}

func TestBadFilterIsNeverIgnored(t *testing.T) {
	g := start(t, settings{})
	for path, locations := range map[string][]string{
		"/v1/messages?staus=sent&limit=1001&since=yesterday": {"staus", "limit", "since"},
		"/v1/messages?status=lost&possible_duplicate=maybe":  {"status", "possible_duplicate"},
		"/v1/messages?status=sent&status=failed":             {"status"},
		"/v1/messages?recipient=ann":                         {"recipient"},
		"/v1/messages?tag=100%":                              {"query"},
		"/v1/messages?cursor=x":                              {"cursor"},
		"/v1/attempts?outcome=sent&limit=0":                  {"outcome", "limit"},
		"/v1/providers?circuit=open":                         {"circuit"},
	} {
		g.get(admin, path).refused(400, "invalid_parameter", locations...)
	}
}

func TestOperatorCancelsRetriesAndResolves(t *testing.T) {
	g := start(t, settings{})
	act := func(id, action, body string) reply { return g.post(admin, messages+"/"+id+"/"+action, body) }
	id := g.submit(shop, mail(later)).ID
	equal(t, "canceled", decode[wire.Message](act(id, "cancel", "{}"), 200).Status, "canceled")
	act(id, "cancel", "").refused(409, "conflict")
	equal(t, "retried", decode[wire.Message](act(id, "retry", ""), 200).Status, "queued")

	g.breakPrimary(sandbox.Error)
	id = g.submit(news, mail(), keyed, waiting).ID
	act(id, "retry", "").refused(409, "conflict")
	act(id, "retry", `{"force": "yes", "provider": "x"}`).refused(422, "invalid_request", "force", "provider")
	act(id, "resolve", `{"status": "queued"}`).refused(422, "invalid_request", "status")
	resolved := decode[wire.Message](act(id, "resolve", `{"status": "Sent"}`), 200)
	equal(t, "resolved", []string{resolved.Status, resolved.Attempts[0].RevisedFrom}, []string{"sent", "unknown"})

	decode[wire.Message](act(id, "retry", `{"force": true, "via": "smtp2go"}`), 200)
	m := g.submit(news, mail(), keyed, waiting)
	if !m.PossibleDuplicate || m.Attempts[1].Provider != "smtp2go" {
		t.Errorf("after a forced retry: %+v", m)
	}
	act("msg_none", "cancel", "").refused(404, "not_found")
}

func TestAttemptInFlightHasNoOutcome(t *testing.T) {
	g := start(t, settings{})
	t.Cleanup(func() { _ = g.sandbox.Close() })
	g.breakPrimary(sandbox.Hung)
	id := g.submit(shop, mail()).ID
	until(t, "the call is made", func() bool { return g.sandbox.StandIn("sendgrid").Counts().Calls > 0 })
	r := g.get(shop, messages+"/"+id)
	m := decode[wire.Message](r, 200)
	if body := string(r.body); m.Status != "sending" || len(m.Attempts) != 1 || strings.Contains(body, "outcome") || strings.Contains(body, "duration_ms") {
		t.Errorf("got %s", body)
	}
}

func TestPausedProviderIsShownAndSkipped(t *testing.T) {
	g := start(t, settings{})
	equal(t, "paused", decode[wire.Provider](g.post(admin, "/v1/providers/SendGrid/pause", ""), 200).Paused, true)
	g.post(admin, "/v1/providers/pigeon/pause", "").refused(http.StatusNotFound, "not_found")
	skipped := g.submit(shop, mail(), waiting).Attempts[0].Skipped[0]
	equal(t, "skipped", skipped.Provider+" "+skipped.Reason, "sendgrid paused")

	equal(t, "paused", decode[wire.Provider](g.post(admin, "/v1/providers/sendgrid/resume", ""), 200).Paused, false)
	g.breakPrimary(sandbox.OutOfCredit)
	g.submit(shop, mail(), waiting)
	g.loop.SetConfigError(errors.New("line 3 is wrong"))
	list := decode[wire.ProviderList](g.get(reader, "/v1/providers"), 200)
	first := list.Data[0]
	equal(t, "list", []string{first.Name, first.Circuit, first.LastError.Outcome, *list.ConfigError}, []string{"sendgrid", "open", "account_error", "line 3 is wrong"})
}
