package test

import (
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/mailover/mailover/internal/sandbox"
)

func TestAStopLetsCallsFinishAndStartsNoMore(t *testing.T) {
	t.Parallel()
	g := newGateway(t, "sendgrid")
	g.write("mailover.yaml", strings.Replace(g.config(), "    type:", "    concurrency: 1\n    type:", 1))
	g.serve()
	// A stand-in holds back its reply until the observer returns.
	held := make(chan struct{})
	answer := sync.OnceFunc(func() { close(held) })
	defer answer()
	g.standIns.Observe(func(sandbox.Call) { <-held })
	inFlight := g.submit(mailTo("in flight"))
	eventually(t, "a call is in flight", func() bool { return g.counts("sendgrid").Taken == 1 })
	queued := g.submit(mailTo("queued"))

	g.server.signal(syscall.SIGTERM)
	g.awaitLog("stopping", 1)
	eventually(t, "the gateway is no longer ready", func() bool {
		_, err := g.call(http.MethodGet, "/readyz", nil, nil, &struct{}{})
		return err != nil
	})
	equal(t, "running while its call is in flight", g.server.running(), true)
	answer()
	g.server.exits(0)
	equal(t, "calls before the restart", g.counts("sendgrid").Calls, 1)

	g.serve()
	equal(t, "the message in flight", story(g.ended(inFlight)), "sent: sendgrid accepted")
	equal(t, "the queued message", story(g.ended(queued)), "sent: sendgrid accepted")
	equal(t, "calls in all", g.counts("sendgrid").Calls, 2)
}

func TestASecondSignalStopsAtOnce(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "sendgrid")
	g.fault("sendgrid", sandbox.Hung)
	id := g.submit(mailTo("cut short"))
	eventually(t, "a call hangs", func() bool { return g.counts("sendgrid").Hanging == 1 })

	g.server.signal(os.Interrupt)
	g.awaitLog("stopping", 1)
	g.server.signal(os.Interrupt)
	g.server.exits(1)

	g.fault("sendgrid", sandbox.None)
	g.serve()
	m := g.ended(id)
	equal(t, "after the restart", story(m), "sent: sendgrid unknown, sendgrid accepted")
	equal(t, "possible_duplicate", m.PossibleDuplicate, true)
}
