package test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mailover/mailover/config"
)

// fakeGo stands for the go command in a clone, with the binary that TestMain has built.
const fakeGo = `#!/bin/sh
case "$1 $2" in
"run ./cmd/mailover") shift 2; exec %[1]q "$@" ;;
"install ./cmd/mailover") ln -s %[1]q "$(dirname "$0")/mailover" ;;
"test ./...") ;; # which is running
*) echo "the README's test does not know: go $*" >&2; exit 1 ;;
esac
`

// readmeBlocks returns the README's code blocks of one language, in order.
func readmeBlocks(t *testing.T, language string) (blocks []string) {
	t.Helper()
	for _, block := range fence.FindAllStringSubmatch(textOf(t, "../README.md"), -1) {
		if block[1] == language {
			blocks = append(blocks, block[2])
		}
	}
	return blocks
}

// newReader is a newcomer in an empty folder, with no key set.
func newReader(t *testing.T, standIns ...string) *gateway {
	t.Helper()
	g := newGateway(t, standIns...)
	delete(g.env, "MAILOVER_API_KEY")
	bin := t.TempDir()
	g.env["PATH"] = bin + ":" + g.env["PATH"]
	// A child writes it, since a file that this process holds open at a fork cannot be run.
	g.spawn(fmt.Sprintf(fakeGo, binary), "sh", "-c", `cat >"$0" && chmod +x "$0"`, filepath.Join(bin, "go")).exits(0)
	return g
}

// pasteServing runs a block whose last line starts the gateway.
func (g *gateway) pasteServing(block string) {
	g.t.Helper()
	last := strings.LastIndex(strings.TrimSpace(block), "\n") + 1
	g.server = g.spawn("", "sh", "-ec", block[:last]+"exec "+block[last:])
	listening := regexp.MustCompile(`msg=listening url=(\S+)`)
	eventually(g.t, "the gateway listens", func() bool {
		return listening.MatchString(g.server.stderr.String()) || !g.server.running()
	})
	match := listening.FindStringSubmatch(g.server.stderr.String())
	if match == nil {
		g.t.Fatalf("no gateway came of:\n%s\n%s", block, g.server.stdout.String())
	}
	g.url, g.env["MAILOVER_URL"] = match[1], match[1]
}

// paste runs a block with the gateway's own port in place of the usual one.
func (g *gateway) paste(block string) string {
	g.t.Helper()
	return g.spawn("", "sh", "-ec", strings.ReplaceAll(block, "http://"+config.Default().Listen, g.url)).exits(0).stdout.String()
}

func TestTheReadmesCommandsWork(t *testing.T) {
	t.Parallel()
	need(t, "curl", "openssl")
	blocks := readmeBlocks(t, "sh")
	if len(blocks) != 4 {
		t.Fatalf("the README has %d blocks of commands, and this test runs 4", len(blocks))
	}
	start, test, failover, live := blocks[0], blocks[1], blocks[2], blocks[3]

	t.Run("in the sandbox", func(t *testing.T) {
		t.Parallel()
		g := newReader(t)
		g.pasteServing(start)
		g.paste(test)
		printed := g.paste(failover)
		contains(t, printed, `"status":"sent"`)
		varies := regexp.MustCompile(`\d{4}-\d\d-\d\d [\d:]{8}|msg_\w+|\b[\d.]+m?s\b|id=\w+`)
		steady := func(text string) string { return strings.Join(strings.Fields(varies.ReplaceAllString(text, "")), " ") }
		contains(t, steady(printed), steady(readmeBlocks(t, "")[0]))
	})

	t.Run("with providers", func(t *testing.T) {
		t.Parallel()
		g := newReader(t, "sendgrid", "smtp2go")
		file := "clients: {default: {key: '${MAILOVER_API_KEY}', scopes: [admin]}}\npriority: [sendgrid, smtp2go]\n" + g.standIns.ProvidersYAML()
		live, variables := live, map[string]string{"MAILOVER_API_KEY": adminKey}
		for _, blank := range regexp.MustCompile(`(([A-Z0-9]+)_(\w+))=\.\.\.`).FindAllStringSubmatch(live, -1) {
			value := g.standIns.StandIn(strings.ToLower(blank[2])).Settings()[strings.ToLower(blank[3])]
			live = strings.Replace(live, blank[0], blank[1]+"='"+value+"'", 1)
			variables[blank[1]] = value
		}
		cfg, err := config.FromEnv(func(name string) (string, bool) { return variables[name], true })
		must(t, err)
		equal(t, "the providers of those variables", fmt.Sprint(slices.Sorted(maps.Keys(cfg.Providers))), "[sendgrid smtp2go]")

		// Variables alone lead to the real providers, so a file leads to the stand-ins.
		g.write("mailover.yaml", file)
		g.pasteServing(strings.Replace(live, "\nmailover ", "\nprintf %s \"$MAILOVER_API_KEY\" >key\nmailover ", 1))
		contains(t, g.server.stdout.String(), "0 errors")
		key, err := os.ReadFile(g.path("key"))
		must(t, err)
		g.key = string(key)
		equal(t, "the message", story(g.deliver(mailTo("one"))), "sent: sendgrid accepted")
	})
}
