package test

import (
	"fmt"
	"net"
	"net/http"
	"net/smtp"
	"strings"
	"syscall"
	"testing"

	"github.com/mailover/mailover/internal/dbtest"
	"github.com/mailover/mailover/internal/wire"
)

const (
	takesSMTP = "submission: {listen: 0}\n"
	letter    = "From: shop@example.com\r\nTo: ann@example.com\r\nMessage-ID: <1@example.com>\r\nSubject: Hello\r\n\r\nDear Ann\r\n"
)

func (g *gateway) smtpAddress() string { return g.awaitLog("listening", 1).SMTP }

// sendSMTP submits text with Go's own client, under the test's key.
func (g *gateway) sendSMTP(text string, to ...string) error {
	return smtp.SendMail(g.smtpAddress(), smtp.PlainAuth("", "apikey", g.key, "127.0.0.1"), "shop@example.com", to, []byte(text))
}

func (g *gateway) messages() []wire.Message {
	g.t.Helper()
	var list struct{ Data []wire.Message }
	g.get("/v1/messages", &list)
	return list.Data
}

// newest returns the last message that the gateway took, once it has ended.
func (g *gateway) newest() *wire.Message {
	g.t.Helper()
	return g.ended(g.messages()[0].ID)
}

// relayTo is a line of the providers section, for a provider at an SMTP address.
func relayTo(name, address, more string) string {
	host, port, _ := net.SplitHostPort(address)
	return fmt.Sprintf("  %s: {type: smtp, host: %s, port: %s, stall_after: 10m, %s}\n", name, host, port, more)
}

const asShop = "tls: none, username: shop, password: " + senderKey

func startSMTP(t *testing.T, standIns ...string) *gateway {
	t.Helper()
	g := newGateway(t, standIns...)
	g.settings += takesSMTP
	g.start()
	return g
}

func TestAResendAfterACrashMakesNoSecondMail(t *testing.T) {
	t.Parallel()
	g := startSMTP(t, "sendgrid")
	g.cli("providers", "pause", "sendgrid")
	must(t, g.sendSMTP(letter, "ann@example.com"))
	g.server.signal(syscall.SIGKILL)
	g.server.exits(-1)

	g.serve()
	equal(t, "messages after the crash", len(g.messages()), 1)
	must(t, g.sendSMTP(letter, "ann@example.com"))
	g.cli("providers", "resume", "sendgrid")
	equal(t, "the message", story(g.newest()), "sent: sendgrid accepted")
	equal(t, "messages after the resend", len(g.messages()), 1)
	equal(t, "copies", g.copies()["Hello"], 1)
}

func TestALoopThroughOurselvesFailsOver(t *testing.T) {
	t.Parallel()
	g := startSMTP(t, "sendgrid")
	g.priority = []string{"self", "sendgrid"}
	g.write("mailover.yaml", g.config()+relayTo("self", g.smtpAddress(), asShop))
	g.awaitLog("configuration reloaded", 1)

	must(t, g.sendSMTP(letter, "ann@example.com"))
	m := g.newest()
	equal(t, "the message", story(m), "sent: self unfit, sendgrid accepted")
	contains(t, m.Attempts[0].Detail, "mail loop")
	equal(t, "messages", len(g.messages()), 1)
}

func TestTwoGatewaysMakeAChain(t *testing.T) {
	t.Parallel()
	far, near := startSMTP(t, "smtp2go"), newGateway(t)
	near.priority, near.settings = []string{"far"}, takesSMTP
	near.write("mailover.yaml", near.config()+relayTo("far", far.smtpAddress(), asShop))
	near.serve()

	must(t, near.sendSMTP(letter, "ann@example.com"))
	sent, passedOn := near.newest(), far.newest()
	equal(t, "at the first", story(sent), "sent: far accepted")
	equal(t, "at the second", story(passedOn), "sent: smtp2go accepted")
	equal(t, "the provider's id", sent.Attempts[0].ProviderMessageID, passedOn.ID)
	equal(t, "Received headers", len(far.standIns.Mail()[0].Headers["Received"]), 2)
}

func TestTheSandboxTakesSMTPAndHearsEvents(t *testing.T) {
	t.Parallel()
	g := startSandbox(t)
	must(t, g.sendSMTP(letter, "ann@example.com"))
	g.await(g.newest().ID, "is delivered", func(m *wire.Message) bool { return m.Recipients[0].Status == "delivered" })
	contains(t, g.server.stdout.String(), "SMTP at "+g.smtpAddress())
}

func TestEventsListenServesNoOtherRoute(t *testing.T) {
	t.Parallel()
	g := newGateway(t, "sendgrid")
	g.settings += "events_listen: 0\n"
	g.start()
	equal(t, "the SMTP port", g.smtpAddress(), "")
	g.url = "http://" + g.awaitLog("listening", 1).Events
	g.get("/healthz", &struct{}{})
	_, err := g.call(http.MethodGet, "/v1/messages", nil, nil, &struct{}{})
	contains(t, fmt.Sprint(err), "404")
}

func TestAPortThatIsTakenNamesItsKey(t *testing.T) {
	dbtest.OnlySQLite(t)
	t.Parallel()
	g := startSMTP(t, "sendgrid")
	taken := g.smtpAddress()
	for key, settings := range map[string]string{
		"submission.listen": "submission: {listen: " + taken + "}\n",
		"events_listen":     "events_listen: " + taken + "\n",
	} {
		g.settings = settings
		g.write("second.yaml", g.config())
		contains(t, g.fails(1, "serve", "--config", "second.yaml"), taken, "already in use", key, "mailover.db is in use too")
	}
	g.stop()
	complaint := g.fails(1, "serve", "--listen", strings.TrimPrefix(g.standIns.StandIn("sendgrid").Settings()["url"], "http://"))
	equal(t, "a free database is blamed", strings.Contains(complaint, "database"), false)
}
