package test

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestASecondProcessOnTheDatabaseIsRefused(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "sendgrid")
	contains(t, g.fails(1, "serve"), "mailover.db", "another Mailover is using it")
	equal(t, "the first process", story(g.deliver(mailTo("one"))), "sent: sendgrid accepted")
}

func TestAStartThatFailsNamesTheRemedyAndMakesNoDatabase(t *testing.T) {
	t.Parallel()
	g := newGateway(t, "sendgrid")
	g.write("mailover.yaml", g.config())
	g.write("type.yaml", strings.Replace(g.config(), "type: sendgrid", "type: pigeon", 1))
	g.write("key.yaml", g.config()+"    api_kye: oops\n")
	g.write("tls.yaml", g.config()+"tls: {cert_file: cert.pem, key_file: key.pem}\n")
	taken := strings.TrimPrefix(g.standIns.StandIn("sendgrid").Settings()["url"], "http://")

	contains(t, g.fails(1, "serve", "--config", "missing.yaml"), "missing.yaml", "mailover init")
	contains(t, g.fails(1, "serve", "--config", "type.yaml"), "type.yaml:", "pigeon", "sendgrid, ")
	contains(t, g.fails(1, "serve", "--config", "key.yaml"), "key.yaml:", "api_kye", "api_key")
	contains(t, g.fails(1, "serve", "--config", "tls.yaml"), "cert.pem", "tls.cert_file")
	contains(t, g.fails(1, "serve", "--listen", taken), taken, "already in use", "--listen")
	contains(t, g.fails(2, "serve", "--listen", "here"), "--listen", "host:port")
	contains(t, g.fails(2, "serve", "--log-level", "loud"), "debug, info, warn or error")

	made, err := filepath.Glob(g.path("*.db*"))
	must(t, err)
	equal(t, "database files", len(made), 0)
}

func TestVersionIsTheOneLinkedIn(t *testing.T) {
	t.Parallel()
	contains(t, newShell(t).cli("version"), "mailover v0.0.0-test")
}
