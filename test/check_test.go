package test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mailover/mailover/internal/check"
	"github.com/mailover/mailover/internal/check/dnstest"
	"github.com/mailover/mailover/internal/dbtest"
	"github.com/mailover/mailover/internal/sandbox"
)

// check writes the configuration, after replacing each old text with its new one,
// and returns a function that checks it.
func (g *gateway) check(oldNew ...string) func(wantCode int, flags ...string) string {
	g.write("mailover.yaml", strings.NewReplacer(oldNew...).Replace(g.config()))
	return func(wantCode int, flags ...string) string {
		g.t.Helper()
		return g.mailover(wantCode, append([]string{"check"}, flags...)...).stdout.String()
	}
}

func TestCheckPassesWorkingProvidersAndLeavesNoTrace(t *testing.T) {
	t.Parallel()
	g := newGateway(t, "sendgrid", "smtp2go", "relay")
	contains(t, g.check()(0, "--strict"), "Configuration", "Failover", "has a backup",
		"Credentials", "ok", "sendgrid", "mail.send", "ok", "smtp2go", "logged in", "ok", "relay", "0 errors, 0 warnings.")
	equal(t, "mails", len(g.copies()), 0)
	made, err := filepath.Glob(g.path("*.db*"))
	must(t, err)
	equal(t, "database files", len(made), 0)
}

func TestCheckRunsBesideAGateway(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "sendgrid", "smtp2go")
	g.env["MAILOVER_LISTEN"] = strings.TrimPrefix(g.url, "http://")
	contains(t, g.cli("check"), "0 errors")
}

func TestCheckFailsAStandbyWithAWrongPassword(t *testing.T) {
	t.Parallel()
	g := newGateway(t, "sendgrid", "smtp2go")
	run := g.check(g.standIns.StandIn("smtp2go").Settings()["password"], "last-years-password")
	text := run(1)
	contains(t, text, "ok", "sendgrid", "error", "smtp2go", "535 Incorrect authentication data", "username and password", "1 error,")
	equal(t, "the password is shown", strings.Contains(text, "last-years"), false)

	var report check.Report
	must(t, json.Unmarshal([]byte(run(1, "--json")), &report))
	last := report.Findings[len(report.Findings)-1]
	equal(t, "the report", fmt.Sprintln(report.Errors, last.Topic, last.Subject, last.Level), "1 credentials smtp2go error\n")
}

func TestCheckIsSilentOfflineAndKeepsAProvidersWordsAsText(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		calls.Add(1)
		http.Error(w, "go\x1b[2J\naway", http.StatusUnauthorized)
	}))
	defer provider.Close()
	g := newGateway(t, "sendgrid")
	run := g.check(g.standIns.StandIn("sendgrid").Settings()["url"], provider.URL)

	contains(t, run(0, "--offline"), "warning", "sendgrid is its only provider", "add a second", "0 errors, 1 warning.")
	run(1, "--offline", "--strict")
	equal(t, "calls", calls.Load(), 0)
	contains(t, run(1), "401 go [2J away")
}

func TestCheckFindsAllThatServeWouldRefuse(t *testing.T) {
	dbtest.OnlySQLite(t)
	t.Parallel()
	g := newGateway(t, "sendgrid", "smtp2go", "relay")
	g.settings = "tls: {cert_file: cert.pem, key_file: key.pem}\ndatabase: missing/mailover.db\n"
	run := g.check("type: sendgrid", "type: sendgrid\n    events: {verification_key: nonsense}", "type: smtp2go", "type: smtp2go\n    prot: 25")
	contains(t, run(1), "cert.pem", "mailover.yaml:", "events", "mailover.yaml:", "prot", "no folder", "ok", "relay", "3 errors")
	contains(t, run(1, "--config", "missing.yaml", "--json"), `"errors": 1`, "missing.yaml", "mailover init")
}

func TestCheckReadsVariablesWhenThereIsNoFile(t *testing.T) {
	t.Parallel()
	g := newGateway(t, "azure")
	contains(t, g.mailover(1, "check", "--offline").stdout.String(), "SENDGRID_API_KEY", "mailover init", "1 error,")
	g.env["AZURE_COMMUNICATION_CONNECTION_STRING"] = g.standIns.StandIn("azure").Settings()["connection_string"]
	contains(t, g.cli("check", "--offline"), "valid", "azure is its only provider", "100/hour")
}

func TestCheckReadsADomainsRecords(t *testing.T) {
	t.Parallel()
	dns := dnstest.Serve(t, dnstest.Zone{
		"_dmarc.example.com":        {"v=DMARC1; p=reject"},
		"example.com":               {"v=spf1 include:sendgrid.net ~all \x1b[2J"},
		"sendgrid.net":              {"v=spf1 ip4:192.0.2.0/24 ~all"},
		"s1._domainkey.example.com": {"k=rsa; p=MIGf"},
		"s7._domainkey.example.com": {"v=DKIM1; p=MIGf"},
		"news.example.com":          {dnstest.Failure},
	})
	run := newGateway(t, "sendgrid", "smtp2go").check()
	contains(t, run(0, "--dns", dns.Address, "--domain", "Example.com", "--domain", "news.example.com", "--selector", "smtp2go=s7"),
		"Domain example.com", "p=reject", "1 of 10", "~all \uFFFD[2J", "sendgrid.net is included", "spf.smtp2go.com is not included",
		"DKIM sendgrid", "published at s1", "DKIM smtp2go", "published at s7",
		"Domain news.example.com", "p=reject at _dmarc.example.com", "SPF", "cannot tell", "no key at s1 or s2", "0 errors, 3 warnings.")
}

func TestCheckSendsOneMessageThroughEachProvider(t *testing.T) {
	t.Parallel()
	g := newGateway(t, "sendgrid", "smtp2go", "azure")
	run := g.check("shop: {", "shop: {from: shop@example.com, ")
	contains(t, run(0, "--send-to", "Ann <ann@example.com>"), "Test message", "sendgrid", "accepted: 202", "smtp2go", "accepted: 250", "azure", "accepted")
	equal(t, "mails", fmt.Sprint(g.copies()), "map[Mailover check: azure:1 Mailover check: sendgrid:1 Mailover check: smtp2go:1]")

	// Neither shows in a check of the credentials.
	g.fault("smtp2go", sandbox.OutOfCredit)
	g.fault("azure", sandbox.Dropped)
	contains(t, run(1, "--send-to", "ann@example.com"), "Test message", "account_error: 550 Monthly email quota exceeded", "error", "azure", "2 errors")
}

func TestCheckSendsOnlyWhatTheConfigurationAllows(t *testing.T) {
	t.Parallel()
	g := newGateway(t, "sendgrid", "smtp2go")
	g.settings = "allowed_recipients: ['*@example.com']\n"
	run := g.check("type: smtp2go", "type: smtp2go\n    senders: ['*@news.example.com']")
	contains(t, run(1, "--send-to", "bo@example.org", "--from", "shop@example.com"), "nothing was sent", "allowed_recipients")
	contains(t, run(0, "--send-to", "ann@example.com", "--from", "shop@example.com"), "accepted", "smtp2go", "not tried")
	equal(t, "mails", fmt.Sprint(g.copies()), "map[Mailover check: sendgrid:1]")
}

func TestCheckRefusesFlagsThatItCannotHonour(t *testing.T) {
	t.Parallel()
	g := newGateway(t, "sendgrid")
	g.check()
	dns := " --dns " + dnstest.Serve(t, nil).Address
	for flags, want := range map[string]string{
		"--send-to=":                                 "--send-to is empty",
		"--send-to ann@example.com":                  "needs --from",
		"--send-to ann --from shop@example.com":      "--send-to",
		"--send-to ann@example.com --offline":        "needs the network",
		"--from shop@example.com":                    "without --send-to",
		"--selector s1":                              "without --domain",
		"--domain ann@example.com" + dns:             "not a domain",
		"--domain example.com --selector x=s1" + dns: "not a provider",
		"--domain example.com --dns 127.0.0.1:dns":   "host:port",
	} {
		contains(t, g.fails(2, strings.Fields("check "+flags)...), want)
	}
	equal(t, "calls", g.counts("sendgrid").Calls, 0)
}
