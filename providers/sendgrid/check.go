package sendgrid

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/sendgrid/rest"
	sdk "github.com/sendgrid/sendgrid-go"

	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/httpcall"
)

const (
	scopesPath = "/v3/scopes"
	sendScope  = "mail.send"
)

// Check reads the key's permissions, which say nothing of credit or verified senders.
func (s *sender) Check(ctx context.Context) providers.Finding {
	call := sdk.GetRequest(s.options.APIKey, scopesPath, s.options.URL)
	call.Method = rest.Get
	get, err := rest.BuildRequestObject(call)
	if err != nil {
		return providers.Finding{Verdict: providers.Broken, Detail: err.Error(), Remedy: "check url"}
	}
	resp := s.client.Do(get.WithContext(ctx))

	var key struct {
		Scopes []string `json:"scopes"`
	}
	switch {
	case resp.Status != http.StatusOK || json.Unmarshal(resp.Body, &key) != nil || key.Scopes == nil:
		_, words := readRefusals(resp.Body)
		return httpcall.FailedCheck(resp.Result(words).Reply,
			"check the account at SendGrid, or set api_key to a new key with the Mail Send permission")
	case !slices.Contains(key.Scopes, sendScope):
		return providers.Finding{
			Verdict: providers.Broken, Detail: "the key lacks the scope " + sendScope,
			Remedy: "give it the Mail Send permission, under API Keys in SendGrid's settings",
		}
	}
	return providers.Finding{Verdict: providers.Working, Detail: "the key has the scope " + sendScope}
}
