package resend

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/httpcall"
)

// Check lists the team's domains, which a key for sending alone is refused by name.
func (s *sender) Check(ctx context.Context) providers.Finding {
	resp := s.client.Call(ctx, http.MethodGet, s.url+"/domains", s.header(), nil)
	var domains struct {
		Data []struct{ Name, Status string }
	}
	if resp.Status == http.StatusUnauthorized && readAnswer(resp.Body).Name == "restricted_api_key" {
		return providers.Finding{Verdict: providers.Working, Detail: "the key can send, and cannot list the verified domains"}
	}
	if resp.Status != http.StatusOK || json.Unmarshal(resp.Body, &domains) != nil || domains.Data == nil {
		return httpcall.FailedCheck(interpret(resp).Reply, "make a key under API Keys in Resend's dashboard, and set api_key to it")
	}
	var verified []string
	for _, d := range domains.Data {
		if d.Status == "verified" {
			verified = append(verified, d.Name)
		}
	}
	if verified == nil {
		return providers.Finding{
			Verdict: providers.Restricted, Detail: "the key is good, but no domain is verified",
			Remedy: "verify each sending domain under Domains in Resend's dashboard",
		}
	}
	return providers.Finding{Verdict: providers.Working, Detail: resp.Result("the key can send from " + strings.Join(verified, ", ")).Detail}
}
