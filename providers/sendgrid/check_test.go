package sendgrid

import (
	"net/http"
	"strings"
	"testing"

	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/httpcall/calltest"
)

func TestACheckBelievesOnlyAListOfScopesWithMailSend(t *testing.T) {
	for _, c := range []struct {
		status  int
		body    string
		verdict providers.Verdict
		says    string
	}{
		{200, `{"scopes": ["alerts.read", "mail.send"]}`, providers.Working, "mail.send"},
		{200, `{"scopes": ["mail.batch.read"]}`, providers.Broken, "Mail Send permission"},
		{200, `<html>Welcome to the guest network`, providers.Inconclusive, "guest network"},
		{403, `{"errors": [{"message": "access forbidden for ` + key + `"}]}`, providers.Broken, "access forbidden for [secret]"},
		{404, ``, providers.Broken, "url"},
		{429, ``, providers.Inconclusive, "later"},
		{503, ``, providers.Inconclusive, "later"},
	} {
		server := calltest.Serve(t, calltest.Reply(c.status, c.body))
		got := open(t, server.URL).(providers.Checker).Check(t.Context())
		if got.Verdict != c.verdict || !strings.Contains(got.Detail+got.Remedy, c.says) {
			t.Errorf("%d %s gave %+v", c.status, c.body, got)
		}
		if call := server.Only(t); call.Method != http.MethodGet || call.RequestURI != "/v3/scopes" {
			t.Errorf("request = %s %s", call.Method, call.RequestURI)
		}
	}
}
