package test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/mailover/mailover/internal/sandbox"
	"github.com/mailover/mailover/internal/wire"
)

func TestWebhooksTellOfADeadPrimaryWhileAnotherReceiverHangs(t *testing.T) {
	t.Parallel()
	secret := "whsec_" + strings.Repeat("c2ln", 8)
	verifier, err := standard.NewWebhook(secret)
	must(t, err)
	var told sync.Map
	sound := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var n struct {
			Type string
			Data struct {
				Provider  string
				MessageID string `json:"message_id"`
			}
		}
		body, _ := io.ReadAll(r.Body)
		if err := verifier.Verify(body, r.Header); err != nil || json.Unmarshal(body, &n) != nil {
			t.Errorf("cannot verify or read %s: %v", body, err)
		}
		told.Store(strings.TrimSpace(n.Type+" "+n.Data.Provider+" "+n.Data.MessageID), true)
	}))
	t.Cleanup(sound.Close)
	hung := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	t.Cleanup(hung.Close)

	g := newGateway(t, "sendgrid", "smtp2go")
	g.settings += fmt.Sprintf("webhooks:\n  - {url: %q, secret: %s}\n  - {url: %q, secret: %[2]s}\n", hung.URL+"/hung?key=hidden", secret, sound.URL)
	g.start()
	g.fault("sendgrid", sandbox.Down)
	want := []string{"provider.down sendgrid"}
	for range 20 {
		want = append(want, "message.sent smtp2go "+g.deliver(mailTo("outage")).ID)
	}
	for _, notification := range want {
		eventually(t, "the receiver has "+notification, func() bool { _, ok := told.Load(notification); return ok })
	}

	var waiting wire.List[wire.Webhook]
	eventually(t, "only the hung receiver's are pending", func() bool {
		g.get("/v1/webhooks?status=pending&type=message.sent", &waiting)
		return len(waiting.Data) == 20
	})
	id := waiting.Data[0].ID
	contains(t, g.cli("webhooks"), id, "message.sent", hung.URL+"/hung ", "pending")
	contains(t, g.cli("webhooks", "list", "--status", "delivered", "--type", "provider.down"), "provider.down", sound.URL, "delivered", "200")
	contains(t, g.cli("webhooks", "retry", id), id+" pending")
	g.stop()
	equal(t, "a secret is in the log", strings.Contains(g.server.stderr.String(), "hidden"), false)
}
