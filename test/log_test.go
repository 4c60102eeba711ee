package test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/smtp"
	"regexp"
	"strings"
	"testing"

	"github.com/mailover/mailover/internal/sandbox"
	"github.com/mailover/mailover/internal/wire"
)

// exchange makes any request, under the test's key unless the headers, which are
// names and values in turn, have another.
func (g *gateway) exchange(method, path, body string, headers ...string) (status int, _ http.Header, reply []byte) {
	g.t.Helper()
	req, err := http.NewRequestWithContext(g.t.Context(), method, g.url+path, strings.NewReader(body))
	must(g.t, err)
	req.Header.Set("Authorization", "Bearer "+g.key)
	req.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := g.http.Do(req)
	must(g.t, err)
	defer resp.Body.Close()
	reply, err = io.ReadAll(resp.Body)
	must(g.t, err)
	return resp.StatusCode, resp.Header, reply
}

// One mail, as each way in takes it. All that is private in it has the word.
const (
	privateJSON = `{"from": "Private <private@example.com>", "to": "private-ann@example.com", "subject": "private", "text": "private",
		"metadata": {"private": "private"}, "headers": {"X-Private": "private"}}`
	privateMIME     = "From: private@example.com\r\nTo: private-ann@example.com\r\nSubject: private\r\n\r\nprivate\r\n"
	privateSendGrid = `{"from": {"email": "private@example.com"}, "personalizations": [{"to": [{"email": "private-ann@example.com"}]}],
		"subject": "private", "content": [{"type": "text/plain", "value": "private"}]}`
)

// postEveryWay submits that mail by each of the four HTTP ways in.
func (g *gateway) postEveryWay(headers ...string) {
	g.t.Helper()
	for _, way := range [][3]string{
		{"/v1/messages", "application/json", privateJSON},
		{"/v1/messages?to=private-ann@example.com", "message/rfc822", privateMIME},
		{"/v1/messages/batch", "application/json", `{"messages": [` + privateJSON + `]}`},
		{"/v3/mail/send", "application/json", privateSendGrid},
	} {
		if status, _, reply := g.exchange(http.MethodPost, way[0], way[2], append([]string{"Content-Type", way[1]}, headers...)...); status/100 != 2 {
			g.t.Fatalf("%s: %d: %s", way[0], status, reply)
		}
	}
}

// linesWith returns the lines of the server's log that have a text.
func (g *gateway) linesWith(text string) (lines []string) {
	for line := range strings.Lines(g.server.stderr.String()) {
		if strings.Contains(line, text) {
			lines = append(lines, line)
		}
	}
	return lines
}

func TestOneRequestIDLeadsThroughTheDefaultLog(t *testing.T) {
	t.Parallel()
	g := startSMTP(t, "sendgrid", "smtp2go")
	g.fault("sendgrid", sandbox.Down)
	_, header, _ := g.exchange(http.MethodPost, "/v1/messages", privateJSON, wire.HeaderRequestID, "checkout-7")
	equal(t, "the id returned", header.Get(wire.HeaderRequestID), "checkout-7")
	id := g.newest().ID
	must(t, g.sendSMTP(letter, "ann@example.com"))
	overSMTP := g.newest().ID

	var problem wire.Problem
	for range 30 {
		var reply []byte
		_, header, reply = g.exchange(http.MethodGet, "/v1/messages", "", "Authorization", "Bearer wrong")
		if problem.RequestID == "" {
			must(t, json.Unmarshal(reply, &problem))
			equal(t, "the problem's id", problem.RequestID, header.Get(wire.HeaderRequestID))
		}
	}
	g.stop()

	contains(t, strings.Join(g.linesWith(`"request_id":"checkout-7"`), ""),
		"INFO", "message accepted", id, `"client":"admin"`,
		"WARN", "attempt ended", id+"-1", "sendgrid", "unavailable", `"code":"503"`, "duration_ms",
		"INFO", "attempt ended", id+"-2", "smtp2go", "accepted", `"code":"250"`)
	contains(t, strings.Join(g.linesWith(overSMTP), ""), "message accepted", `"request_id":"req_`, "attempt ended", `"request_id":"req_`)
	contains(t, strings.Join(g.linesWith(problem.RequestID), ""), "request refused", "GET", "/v1/messages", "unauthorized")
	equal(t, "every refusal is logged", len(g.linesWith("request refused")) == 30, false)
}

func TestTheDebugLogHoldsNothingPrivate(t *testing.T) {
	t.Parallel()
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		http.Error(w, string(body), http.StatusInternalServerError)
	}))
	t.Cleanup(receiver.Close)
	collector := startCollector(t, func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "bad key "+r.Header.Get("X-Key"), http.StatusUnauthorized)
	})
	g := newGateway(t, "sendgrid", "smtp2go", "azure")
	g.traceTo(collector.URL)
	g.env["OTEL_EXPORTER_OTLP_HEADERS"] = "x-key=private,private"
	g.settings += takesSMTP + "webhooks: [{url: '" + receiver.URL + "/hooks/private-token-in-the-path?key=private', secret: whsec_" + strings.Repeat("c2ln", 8) + "}]\n"
	config := strings.Replace(g.config(), "\n  smtp2go:\n", "\n  smtp2go:\n    events: {secret: private-private-private}\n", 1)
	g.write("mailover.yaml", config)
	g.serve("--log-level", "debug")

	for _, fault := range []sandbox.Fault{sandbox.None, sandbox.Error, sandbox.OutOfCredit} {
		g.fault("sendgrid", fault)
		g.postEveryWay()
		must(t, g.sendSMTP(privateMIME, "private-ann@example.com"))
		g.newest()
	}
	g.deliver(mailTo("private", "reject@example.com", "private-ann@example.com"))
	g.fault("smtp2go", sandbox.Down)
	g.deliver(mailTo("private"))

	g.exchange(http.MethodPost, "/v1/messages", privateJSON, "Idempotency-Key", "private", wire.HeaderRequestID, "private@example.com")
	g.exchange(http.MethodPost, "/v1/messages", privateJSON, "Authorization", "Bearer private")
	g.exchange(http.MethodPost, "/v1/messages", `{"private": "private", "to": "private"}`)
	g.exchange(http.MethodPost, "/v3/mail/send", `{"private`)
	g.exchange(http.MethodGet, "/v1/messages?recipient=private-ann@example.com&private=1", "")
	g.exchange(http.MethodDelete, "/v1/suppressions/private-ann@example.com", "")
	g.exchange(http.MethodGet, "/private", "")
	g.exchange(http.MethodPost, "/v1/events/smtp2go?secret=private", `{"rcpt": "private"}`)
	g.exchange(http.MethodPost, "/v1/events/smtp2go?secret=private-private-private", `{"rcpt": private}`)
	wrongLogin := smtp.PlainAuth("", "private", "private", "127.0.0.1")
	equal(t, "a wrong login fails", smtp.SendMail(g.smtpAddress(), wrongLogin, "private@example.com", []string{"private@example.com"}, nil) != nil, true)
	equal(t, "bad mail is refused", g.sendSMTP("X-Mailover-Urgency: private\r\n"+privateMIME, "private-ann@example.com") != nil, true)
	g.write("mailover.yaml", strings.Replace(config, senderKey, "'"+senderKey, 1))
	for _, line := range []string{"configuration not reloaded", "webhook not delivered", "trouble with traces", "an SMTP login failed", "refusing a provider's events"} {
		g.awaitLog(line, 1)
	}
	g.stop()

	contains(t, strings.Join(g.linesWith("request refused"), ""), "unauthorized", "invalid_message", "not_found", "smtp")
	secrets := regexp.MustCompile(`(?:key|password|secret)[:=] ?["']?([\w.+/=-]{8,})`).FindAllStringSubmatch(config, -1)
	equal(t, "the secrets of the configuration were found", len(secrets) >= 7, true)
	log := bytes.ToLower([]byte(g.server.stderr.String() + g.server.stdout.String()))
	for _, secret := range append(secrets, []string{"", "private"}, []string{"", "example.com"}, []string{"", "Hello."}) {
		equal(t, secret[1]+" is in the log", bytes.Contains(log, bytes.ToLower([]byte(secret[1]))), false)
	}
}
