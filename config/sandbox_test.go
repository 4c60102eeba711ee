package config

import (
	"maps"
	"slices"
	"testing"
)

const standIns = "providers: {sendgrid: {api_key: stand-in}, smtp2go: {}, azure: {}}"

func TestSandboxNeedsNothing(t *testing.T) {
	c, err := Sandbox("", standIns, vars{}.env)
	must(t, err)
	check(t, "listen", c.Listen, "127.0.0.1:8525")
	check(t, "database", c.Database, "mailover-sandbox.db")
	check(t, "priority", c.Priority, []string{"sendgrid", "smtp2go", "azure"})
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
	check(t, "priority", c.Priority, []string{"azure", "sendgrid"})
	check(t, "providers", slices.Sorted(maps.Keys(c.Providers)), []string{"azure", "sendgrid", "smtp2go"})
	check(t, "timeout", c.Providers["sendgrid"].Timeout, DefaultTimeout)
	check(t, "failures", c.Circuit.Failures, 1)
}
