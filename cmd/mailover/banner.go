package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/mailover/mailover/config"
)

const (
	// sandboxKey is the key that every sandbox takes.
	sandboxKey = "sandbox"

	sampleMessage = `{"from":"shop@example.com","to":"ann@example.com","subject":"Hello","text":"It works."}`

	banner = `
The Mailover sandbox is running at %[1]s with the key "%[2]s".
It takes SMTP at %[5]s, with "%[2]s" as the user name and the password.
SendGrid, SMTP2GO and Azure are stand-ins here, so no mail leaves this machine.

Open the dashboard at %[1]s/ui to watch a failover. Or, in another terminal, send a message:

  curl -sS %[1]s/v1/messages -H 'Authorization: Bearer %[2]s' -H 'Content-Type: application/json' -H 'Prefer: wait=10' -d '%[3]s'

Break SendGrid, send the message again, and see where it went:

  %[4]s sandbox fault sendgrid down
  %[4]s logs

Ctrl-C stops the sandbox.

`
)

// printBanner tells a newcomer what to do with the sandbox at url. Each command
// works as printed in a shell like the one that started the sandbox.
func (p *process) printBanner(url, smtpAddress string) {
	command := p.invocation()
	if key := p.getenv("MAILOVER_API_KEY"); key != "" && key != sandboxKey {
		command = "MAILOVER_API_KEY=" + sandboxKey + " " + command
	}
	if url != "http://"+config.Default().Listen || p.getenv("MAILOVER_URL") != "" || p.getenv("MAILOVER_LISTEN") != "" {
		command = "MAILOVER_URL=" + url + " " + command
	}
	fmt.Fprintf(p.stdout, banner, url, sandboxKey, sampleMessage, command, smtpAddress)
}

var (
	// goRunFolder matches where `go run` keeps a program: in its work folder when
	// newly built, and in its cache after that.
	goRunFolder = regexp.MustCompile(`/(b\d+/exe|[0-9a-f]{64}-d)$`)
	shellWord   = regexp.MustCompile(`^[\w./@+:-]+$`)
)

// invocation returns what the user types to run this program again.
func (p *process) invocation() string {
	if goRunFolder.MatchString(filepath.ToSlash(filepath.Dir(p.name))) {
		return "go run ./cmd/mailover"
	}
	return shellQuote(p.name)
}

func shellQuote(word string) string {
	if shellWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
