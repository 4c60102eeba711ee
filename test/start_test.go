package test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mailover/mailover/internal/dbtest"
)

func TestASecondProcessOnTheDatabaseIsRefused(t *testing.T) {
	dbtest.OnlySQLite(t)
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

func TestAMisnamedFileIsNotPassedOver(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"mailover.yml", "mailover.yaml.txt"} {
		g := newGateway(t, "sendgrid")
		g.write(name, g.config())
		contains(t, g.fails(1, "serve"), name, "rename it to mailover.yaml", "--config")
		contains(t, g.mailover(1, "check", "--offline").stdout.String(), name, "rename it")
		contains(t, g.fails(1, "backup", "copy.db"), name, "rename it")
		contains(t, g.fails(1, "migrate", "mailover.db"), name, "rename it")
		g.cli("check", "--offline", "--config", name)
	}
}

func TestAFileSavedOnWindowsWorks(t *testing.T) {
	t.Parallel()
	g := newGateway(t, "sendgrid")
	g.write("mailover.yaml", "\ufeff"+strings.ReplaceAll(g.config(), "\n", "\r\n"))
	g.serve()
	equal(t, "the message", story(g.deliver(mailTo("one"))), "sent: sendgrid accepted")
}

func TestWhatAnOrdinaryUserMayNotWriteIsNamedWithItsRemedy(t *testing.T) {
	dbtest.OnlySQLite(t)
	t.Parallel()
	g := startGateway(t, "sendgrid")
	g.stop()
	asUser := []string{binary}
	if os.Geteuid() == 0 { // who may write anywhere
		need(t, "setpriv")
		asUser = []string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", binary}
		must(t, errors.Join(os.Chmod(filepath.Dir(g.dir), 0o755), os.Chmod(filepath.Dir(binary), 0o755)))
	}
	must(t, errors.Join(os.Chmod(g.path("mailover.yaml"), 0o444), os.Chmod(g.path("mailover.db.lock"), 0), os.Chmod(g.dir, 0o555)))
	t.Cleanup(func() { must(t, os.Chmod(g.dir, 0o755)) })
	fails := func(args ...string) string {
		return g.spawn("", asUser[0], slices.Concat(asUser[1:], args)...).exits(1).stderr.String()
	}

	contains(t, fails("init", "--config", "new.yaml"), "new.yaml", "permission denied", "is writable", "--config")
	contains(t, fails("serve"), "mailover.db", "permission denied", "the user that owns the database")
	contains(t, fails("backup", "copy.db"), "permission denied", "a folder that is writable")
	g.env["MAILOVER_DATABASE"] = "new.db"
	contains(t, fails("serve"), "new.db", "permission denied", "MAILOVER_DATABASE", "is writable")
	g.env["MAILOVER_DATABASE"] = "."
	contains(t, fails("serve"), "it is a folder", "MAILOVER_DATABASE")
}

func TestVersionIsTheOneLinkedIn(t *testing.T) {
	t.Parallel()
	contains(t, newShell(t).cli("version"), "mailover v0.0.0-test")
}
