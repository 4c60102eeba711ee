package api

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mailover/mailover/deliverylog"
	"github.com/mailover/mailover/internal/wire"
)

// startWithWebhooks returns a gateway with three pending webhooks, newest first. It has
// no sender, so their URL is never called.
func startWithWebhooks(t *testing.T) (*gateway, []wire.Webhook) {
	g := start(t, settings{top: `webhooks: [{url: "http://me:hidden@127.0.0.1:1/in/hidden-0123456789?key=hidden", secret: whsec_` + strings.Repeat("A", 32) + `}]`})
	for _, kind := range []deliverylog.NotificationType{deliverylog.ProviderDown, deliverylog.ProviderRecovered, deliverylog.ProviderDown} {
		check(t, g.log.Outbox().Add(t.Context(), deliverylog.Notification{Type: kind, At: time.Now()}))
	}
	return g, decode[wire.List[wire.Webhook]](g.get(admin, "/v1/webhooks"), http.StatusOK).Data
}

func TestWebhooksAreListedToAdminsWithoutTheSecretsOfTheirURL(t *testing.T) {
	g, all := startWithWebhooks(t)
	check(t, g.log.Outbox().Record(t.Context(), []deliverylog.Try{{ID: all[0].ID, At: time.Now(), Code: 204}}))
	equal(t, "receiver", all[0].Receiver, "http://127.0.0.1:1/in/***")

	for query, want := range map[string][]wire.Webhook{
		"status=Delivered": all[:1], "status=failed": nil, "type=provider.recovered": all[1:2],
		"status=pending&type=provider.down": all[2:], "limit=1&cursor=" + all[0].ID: all[1:2],
		"since=2001-01-01": all, "until=2001-01-01": nil,
	} {
		id := func(w wire.Webhook) string { return w.ID }
		page := decode[wire.List[wire.Webhook]](g.get(admin, "/v1/webhooks?"+query), http.StatusOK)
		equal(t, query, showEach(page.Data, id), showEach(want, id))
		equal(t, query+" has more", page.NextCursor != nil, strings.HasPrefix(query, "limit"))
	}
	g.get(admin, "/v1/webhooks?status=sent&type=x").refused(http.StatusBadRequest, "invalid_parameter", "status", "type")
	g.get(admin, "/v1/webhooks?cursor=x").refused(http.StatusBadRequest, "invalid_parameter", "cursor")
	g.get(support, "/v1/webhooks").refused(http.StatusForbidden, "forbidden")
}

func TestAWebhookIsRetriedOnlyWhereThatCanHelp(t *testing.T) {
	g, all := startWithWebhooks(t)
	retry := func(key, id string) reply { return g.post(key, "/v1/webhooks/"+id+"/retry", "") }
	outbox := g.log.Outbox()
	check(t, outbox.Record(t.Context(), []deliverylog.Try{{ID: all[0].ID, At: time.Now(), Code: 200}}))
	_, err := outbox.GiveUp(t.Context(), g.loop.Config().Webhooks[0].URL, 2, "enough")
	check(t, err)

	w := decode[wire.Webhook](retry(admin, strings.ToUpper(all[1].ID)), http.StatusOK)
	equal(t, "retried", []any{w.Status, w.Error, w.NextTryAt.IsZero()}, []any{"pending", "", false})
	retry(admin, all[0].ID).refused(http.StatusConflict, "conflict")
	retry(admin, "whk_none").refused(http.StatusNotFound, "not_found")
	retry(support, all[2].ID).refused(http.StatusForbidden, "forbidden")
	g.reload(settings{})
	retry(admin, all[2].ID).refused(http.StatusConflict, "conflict")
}
