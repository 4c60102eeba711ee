package azure

import (
	"net/http"
	"strings"
	"testing"

	"github.com/mailover/mailover/internal/sandbox"
	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/httpcall/calltest"
)

func wantFinding(t *testing.T, got providers.Finding, verdict providers.Verdict, phrase string) {
	t.Helper()
	if got.Verdict != verdict || !strings.Contains(got.Detail+" "+got.Remedy, phrase) || (got.Remedy == "") != (verdict == providers.Working) {
		t.Errorf("got %+v, want verdict %d with %q, and a remedy unless it works", got, verdict, phrase)
	}
}

func TestCheckTestsBothWaysOfSigningInAndSendsNothing(t *testing.T) {
	host := startHost(t)
	url := "url: " + host.Identity().Endpoint()
	check := func(settings string) providers.Finding { return openWith(t, settings).Check(t.Context()) }
	wrongKey := "\nconnection_string: accesskey=" + key
	at := func(status int) string { return "url: " + calltest.Serve(t, calltest.Reply(status, "")).URL }

	wantFinding(t, check(host.SettingsYAML()), providers.Working, "access key")
	wantFinding(t, check(url), providers.Working, "Entra ID")
	wantFinding(t, check(url+wrongKey), providers.Broken, "Keys page")
	wantFinding(t, check(at(http.StatusUnauthorized)), providers.Broken, "role")
	wantFinding(t, check(at(http.StatusNotFound)+wrongKey), providers.Broken, "check url")
	wantFinding(t, check(at(http.StatusBadRequest)+wrongKey), providers.Inconclusive, "Bad Request")
	wantFinding(t, check("url: "+calltest.Stopped()+wrongKey), providers.Broken, "connection refused")
	for fault, want := range map[sandbox.Fault]providers.Verdict{
		sandbox.OutOfCredit: providers.Broken, sandbox.Throttled: providers.Inconclusive, sandbox.Down: providers.Inconclusive,
	} {
		if err := host.SetFault(fault, 0); err != nil {
			t.Fatal(err)
		}
		wantFinding(t, check(url), want, "")
	}
	if taken := host.Counts().Taken; taken > 0 {
		t.Errorf("the checks sent %d mails", taken)
	}
}
