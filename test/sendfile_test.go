package test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/mailover/mailover/internal/sandbox"
)

func TestSendTakesAnEMLFile(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "sendgrid", "smtp2go")
	g.fault("sendgrid", sandbox.Down)
	const eml = "\ufeffFrom: shop@example.com\nTo: Ann <ann@example.com>,\n bo@example.com\nBcc: audit@example.com\n" +
		"X-Mailover-Tags: saved\nSubject: Saved\n\nCc: body@example.com\n"
	g.write("Saved.EML", eml)
	first := g.cli("send", "Saved.EML", "--wait", "--idempotency-key", "k")
	equal(t, "the repeat", g.cli("send", "Saved.EML", "--idempotency-key", "k"), first)
	g.spawn(eml, binary, "send", "-", "--format", "eml", "--to", "zoe+1@example.com", "--wait").exits(0)

	var recipients [][]string
	for _, m := range g.standIns.Mail() {
		recipients = append(recipients, m.Recipients)
		equal(t, "a Bcc or control header shows", regexp.MustCompile("audit|X-Mailover-Tags").Match(m.Raw), false)
	}
	equal(t, "recipients", fmt.Sprint(recipients), "[[ann@example.com bo@example.com audit@example.com] [zoe+1@example.com]]")
	equal(t, "tags", fmt.Sprint(g.ended(idIn(first)).Tags), "[saved]")

	g.write("typo.eml", "From: shop@example.com\nTo: ann@example.com, bo\n\nHello.\n")
	contains(t, g.fails(6, "send", "typo.eml"), "headers.To")
	contains(t, g.fails(2, "send", "Saved.EML", "--to", ""), "--to is empty")
}

func jsonLine(subject, more string) string {
	return fmt.Sprintf(`{"from": "shop@example.com", "to": "ann@example.com", "subject": %q, "text": "Hello."%s}`, subject, more)
}

func TestSendReportsBadLinesAndRepeatsWithoutDuplicates(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "sendgrid")
	lines := []string{
		"\ufeff" + jsonLine("own key", `, "idempotency_key": "own"`), "", `{"to": `, jsonLine("no key", ""),
		jsonLine("mended", `, "cc": "bo"`), "  ", jsonLine("null key", `, "idempotency_key": null`),
	}
	g.write("mail.jsonl", strings.Join(lines, "\r\n"))
	first := g.mailover(6, "send", "mail.jsonl")
	equal(t, "the summary", first.stdout.String(), "3 queued, 0 already stored, 2 failed\n")
	contains(t, first.stderr.String(), "line 3: is not valid JSON", "--idempotency-key run_", "line 5: cc")
	equal(t, "a bar is drawn", strings.Contains(first.stderr.String(), "\r"), false)

	lines[2], lines[4] = "", jsonLine("mended", "")
	key := regexp.MustCompile(`run_\w+`).FindString(first.stderr.String())
	again := g.spawn(strings.Join(lines, "\n"), binary, "send", "-", "--format", "jsonl", "--idempotency-key", key).exits(0)
	equal(t, "the second summary", again.stdout.String(), "1 queued, 3 already stored, 0 failed\n")
	eventually(t, "the mail arrives", func() bool { return len(g.copies()) == 4 })
	equal(t, "copies", fmt.Sprint(g.copies()), "map[mended:1 no key:1 null key:1 own key:1]")
}

func TestSendWaitsForRoomInTheQueue(t *testing.T) {
	t.Parallel()
	g := newGateway(t, "sendgrid")
	g.settings += "queue: {max_messages: 500}\n"
	g.start()
	g.cli("providers", "pause", "sendgrid")
	var text strings.Builder
	for i := range 510 {
		fmt.Fprintln(&text, jsonLine(fmt.Sprint(i), ""))
	}
	g.write("mail.jsonl", text.String())
	send := g.spawn("", binary, "send", "mail.jsonl")
	eventually(t, "the command waits", func() bool { return strings.Contains(send.stderr.String(), "Waiting") })
	g.cli("providers", "resume", "sendgrid")
	equal(t, "the summary", send.exits(0).stdout.String(), "510 queued, 0 already stored, 0 failed\n")
	eventually(t, "the mail arrives", func() bool { return len(g.copies()) == 510 })
	equal(t, "mails", len(g.standIns.Mail()), 510)
}
