package test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/mailover/mailover/internal/wire"
)

// startSandbox runs serve --sandbox with no key set, as a newcomer would.
func startSandbox(t *testing.T, flags ...string) *gateway {
	t.Helper()
	g := newGateway(t)
	g.key = "sandbox"
	delete(g.env, "MAILOVER_API_KEY")
	g.write("mailover.yaml", "priority: [azure]\n")
	g.serve(append(flags, "--sandbox")...)
	return g
}

func TestTheBannersCommandsWorkAsPrinted(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	g := startSandbox(t)
	eventually(t, "the banner is printed", func() bool { return strings.Contains(g.server.stdout.String(), "Ctrl-C") })
	var commands []string
	for line := range strings.Lines(g.server.stdout.String()) {
		if strings.HasPrefix(line, "  ") {
			commands = append(commands, line)
		}
	}
	if len(commands) != 3 {
		t.Fatalf("the banner has the commands %q, want curl, fault and logs", commands)
	}

	delete(g.env, "MAILOVER_URL")
	paste := func(command string) string { return g.spawn("", "sh", "-c", command).exits(0).stdout.String() }
	curl := func() string {
		var m wire.Message
		must(t, json.Unmarshal([]byte(paste(commands[0])), &m))
		return story(&m)
	}
	equal(t, "the first message", curl(), "sent: sendgrid accepted")
	paste(commands[1])
	equal(t, "the second message", curl(), "sent: sendgrid unavailable, smtp2go accepted")
	contains(t, paste(commands[2]), "sendgrid", "accepted", "sendgrid", "unavailable", "503", "smtp2go", "accepted")
}

func TestSandboxIsSteeredFromTheCommandLine(t *testing.T) {
	t.Parallel()
	g := startSandbox(t)
	contains(t, g.cli("sandbox", "fault", "SendGrid", "out-of-credit"), "sendgrid", "out_of_credit")
	g.cli("sandbox", "fault", "smtp2go", "slow", "--delay", "10ms")
	contains(t, g.cli("sandbox", "fault"), "sendgrid", "out_of_credit", "smtp2go", "slow (10ms)", "azure", "none", "no_answer")
	contains(t, g.fails(6, "sandbox", "fault", "azure", "tired"), "not a fault", "down")
	contains(t, g.fails(5, "sandbox", "fault", "postmark", "down"), "not a stand-in", "sendgrid")

	g.deliver(mailTo("Your order"))
	contains(t, g.cli("sandbox", "mail"), "smtp2go", "shop@example.com", "ann@example.com", "Your order")
	equal(t, "sendgrid's mail", g.cli("sandbox", "mail", "--provider", "sendgrid"), "")

	g.stop()
	left, err := os.ReadDir(g.env["TMPDIR"])
	must(t, err)
	equal(t, "temporary files left behind", len(left), 0)
}

func TestSandboxFollowsAFileThatItIsGiven(t *testing.T) {
	t.Parallel()
	g := startSandbox(t, "--config", "mailover.yaml")
	equal(t, "before the edit", story(g.deliver(mailTo("one"))), "sent: azure accepted")

	g.write("mailover.yaml", "priority: [smtp2go]\n")
	eventually(t, "smtp2go is first", func() bool { return g.providers().Data[0].Name == "smtp2go" })
	equal(t, "after the edit", story(g.deliver(mailTo("two"))), "sent: smtp2go accepted")
}
