package test

import (
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mailover/mailover/internal/sandbox"
)

const orderFile = "\x00\xff\r\n.\r\n\n.\x80"

// startWithPrimaryDown has SMTP on two ports, and the files that clients need.
func startWithPrimaryDown(t *testing.T, backup string) (g *gateway, plainPort, tlsPort string) {
	t.Helper()
	g = newGateway(t, "sendgrid", backup)
	g.settings += "submission: {listen: 0, tls_listen: 0, tls: {cert_file: cert.pem, key_file: key.pem}}\n"
	cert, key := selfSigned(t)
	g.write("cert.pem", cert)
	g.write("key.pem", key)
	g.write("order.bin", orderFile)
	g.fault("sendgrid", sandbox.Down)
	g.start()
	ports := g.awaitLog("listening", 1)
	_, plainPort, _ = net.SplitHostPort(ports.SMTP)
	_, tlsPort, _ = net.SplitHostPort(ports.SMTPTLS)
	return g, plainPort, tlsPort
}

// checkOrderMail holds the backup's mail to what each client was told to send.
func (g *gateway) checkOrderMail(backup string) {
	t := g.t
	t.Helper()
	m := g.newest()
	equal(t, "the message", story(m), "sent: sendgrid unavailable, "+backup+" accepted")
	equal(t, "client and tags", fmt.Sprintln(m.Client, m.Tags), "shop [receipt]\n")
	all := g.standIns.Mail()
	if len(all) != 1 || len(all[0].Attachments) != 1 {
		t.Fatalf("got %+v, want one mail with one file", all)
	}
	got := all[0]
	equal(t, "from", got.From.Email, "shop@example.com")
	equal(t, "recipients", fmt.Sprint(slices.Sorted(slices.Values(got.Recipients))), "[ann@example.com audit@example.com]")
	equal(t, "subject", got.Subject, "Grüße")
	equal(t, "text", strings.TrimSpace(strings.ReplaceAll(got.Text, "\r\n", "\n")), "Schöne Grüße\n.and a dot")
	equal(t, "file", got.Attachments[0].Filename+string(got.Attachments[0].Content), "order.bin"+orderFile)
	shown := fmt.Sprint(got.To, got.Cc, got.Headers)
	equal(t, "the Bcc or a control header shows", strings.Contains(shown, "audit@") || strings.Contains(shown, "X-Mailover-Tags"), false)
}

func absolute(t *testing.T, path string) string {
	t.Helper()
	path, err := filepath.Abs(path)
	must(t, err)
	return path
}

func TestPythonsSmtplibSendsOverSTARTTLS(t *testing.T) {
	t.Parallel()
	need(t, "python3")
	g, port, _ := startWithPrimaryDown(t, "smtp2go")
	g.spawn("", "python3", absolute(t, "testdata/smtp/send.py"), port, senderKey).exits(0)
	g.checkOrderMail("smtp2go")
}

func TestNodemailerSendsOverImplicitTLS(t *testing.T) {
	t.Parallel()
	need(t, "node", "testdata/node/node_modules/nodemailer")
	g, _, port := startWithPrimaryDown(t, "azure")
	g.env["NODE_PATH"] = absolute(t, "testdata/node/node_modules")
	g.spawn("", "node", absolute(t, "testdata/smtp/send.cjs"), port, senderKey).exits(0)
	g.checkOrderMail("azure")
}

func TestSwaksSendsPipelinedWithAuthLogin(t *testing.T) {
	t.Parallel()
	need(t, "swaks")
	g, port, _ := startWithPrimaryDown(t, "smtp2go")
	g.write("body.txt", "Schöne Grüße\n.and a dot\n")
	transcript := g.spawn("", "swaks", "--server", "127.0.0.1:"+port, "--helo", "test", "--pipeline",
		"--auth", "LOGIN", "--auth-user", "shop", "--auth-password", senderKey,
		"--from", "shop@example.com", "--to", "ann@example.com,audit@example.com",
		"--header", "To: ann@example.com", "--header", "Subject: Grüße", "--header", "X-Mailover-Tags: receipt",
		"--attach-type", "text/plain; charset=utf-8", "--attach-body", "@body.txt",
		"--attach-type", "application/octet-stream", "--attach-name", "order.bin", "--attach", "@order.bin").exits(0).stdout.String()
	g.checkOrderMail("smtp2go")
	contains(t, transcript, "250 2.0.0 Ok: queued as "+g.newest().ID)
}
