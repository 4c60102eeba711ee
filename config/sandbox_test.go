package config

import (
	"maps"
	"net/netip"
	"slices"
	"testing"
)

const standIns = "providers: {sendgrid: {api_key: stand-in}, smtp2go: {}, azure: {}}"

func TestSandboxNeedsNothing(t *testing.T) {
	c, err := Sandbox("", standIns, vars{}.env)
	must(t, err)
	check(t, "listen", c.Listen, "127.0.0.1:8525")
	check(t, "database", c.Database, "mailover-sandbox.db")
	check(t, "priority", c.Priority.Names(), []string{"sendgrid", "smtp2go", "azure"})
	check(t, "clients", c.Clients, map[string]Client{"sandbox": {Name: "sandbox", Keys: []string{"sandbox"}, Scopes: []Scope{ScopeAdmin}}})
}

func TestSandboxStaysApartWhateverTheEnvironment(t *testing.T) {
	c, err := Sandbox("", standIns, vars{"MAILOVER_LISTEN": ":9", "MAILOVER_DATABASE": "a.d/mail"}.env)
	must(t, err)
	check(t, "listen", c.Listen, "127.0.0.1:9")
	check(t, "database", c.Database, "a.d/mail-sandbox")
}

func TestSandboxKeepsOnlyTheHarmlessPartsOfAFile(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "etc/m.yaml", `
listen: 0.0.0.0:9000
tls: {cert_file: "${UNSET}"}
database: real.sqlite
clients:
  shop: {key: "$${SHOP}"}
  news: {key: "${UNSET}"}
  blog: {key: "${file:absent}"}
  twin: {key: sandbox}
  Sandbox: {key: other}
priority: [Azure, relay, sendgrid]
Providers:
  sendgrid: {api_key: "${UNSET}", timeout: 1s}
  relay: {type: smtp}
circuit: {failures: 1}
`)
	c, err := Sandbox("etc/m.yaml", standIns, vars{}.env)
	must(t, err)
	check(t, "listen", c.Listen, "127.0.0.1:9000")
	check(t, "tls", c.TLS, nil)
	check(t, "database", c.Database, "etc/real-sandbox.sqlite")
	check(t, "clients", slices.Sorted(maps.Keys(c.Clients)), []string{"sandbox", "shop"})
	check(t, "keys", c.Clients["shop"].Keys, []string{"${SHOP}"})
	check(t, "priority", c.Priority.Names(), []string{"azure", "sendgrid"})
	check(t, "providers", slices.Sorted(maps.Keys(c.Providers)), []string{"azure", "sendgrid", "smtp2go"})
	check(t, "timeout", c.Providers["sendgrid"].Timeout, DefaultTimeout)
	check(t, "failures", c.Circuit.Failures, 1)
}

func TestSandboxKeepsEveryPortAndWebhookOnLoopback(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "m.yaml", `
events_listen: ":9001"
clients: {shop: {key: k}, news: {key: "${UNSET}"}}
submission:
  listen: ":587"
  tls_listen: ":465"
  tls: {cert_file: "${UNSET}"}
  trusted: {127.0.0.1: shop, 10.0.0.0/8: news}
webhooks:
  - {url: "https://localhost.example.com/hook", secret: "${UNSET}"}
  - {url: "${UNSET}"}
  - {url: "${LOCAL}", secret: `+webhookSecret+`}
`)
	c, err := Sandbox("m.yaml", standIns, vars{"LOCAL": "http://localhost:9/hook"}.env)
	must(t, err)
	check(t, "events_listen", c.EventsListen, "127.0.0.1:9001")
	check(t, "submission", c.Submission, Submission{
		Listen: "127.0.0.1:587", Trusted: map[netip.Prefix]string{netip.MustParsePrefix("127.0.0.1/32"): "shop"},
	})
	check(t, "webhooks", c.Webhooks, []Webhook{{URL: "http://localhost:9/hook", Secret: webhookSecret}})
}

func TestSandboxKeepsTheRoutesAndWeightsThatItCanPlay(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "m.yaml", `
clients: {Shop: {key: k}, news: {key: "${UNSET}"}}
priority: [{sendgrid: 90, ses: 5, Azure: 5}, {relay: 1}, smtp2go]
routes:
  - {match: {tag: elsewhere}, priority: [ses]}
  - {match: {client: news}, priority: [azure]}
  - {match: {from: "${UNSET}"}, priority: [azure]}
  - {match: {client: "news, shop"}, priority: [{ses: 1, azure: 1}, relay, sendgrid]}
`)
	c, err := Sandbox("m.yaml", standIns, vars{}.env)
	must(t, err)
	check(t, "priority", c.Priority.String(), "sendgrid:90+azure:5,smtp2go")
	check(t, "routes", c.Routes, []Route{{Match: Match{Clients: []string{"shop"}}, Priority: InOrder("azure", "sendgrid")}})

	write(t, "m.yaml", "routes: [{match: {tag: a}}]")
	if _, err := Sandbox("m.yaml", standIns, vars{}.env); err == nil {
		t.Error("a route with no priority was taken")
	}
}
