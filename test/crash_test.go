package test

import (
	"fmt"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mailover/mailover/internal/sandbox"
	"github.com/mailover/mailover/internal/wire"
)

func TestKillUnderLoadLosesNothingAndFlagsEverySecondCopy(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "sendgrid", "smtp2go")
	g.standIns.StandIn("sendgrid").SetCapacity(sandbox.Capacity{Work: 5 * time.Millisecond})
	// Leaving some taken mail unanswered makes sure that there are second copies to flag.
	stopAnswering := sync.OnceValue(func() error { return g.standIns.StandIn("sendgrid").SetFault(sandbox.NoAnswer, 0) })
	g.standIns.Observe(func(sandbox.Call) {
		if g.counts("sendgrid").Taken >= 100 {
			_ = stopAnswering() // If it fails, no call hangs and the test says so.
		}
	})

	const clients, postsEach = 4, 200
	var accepted [clients][]string
	var posting sync.WaitGroup
	for c := range clients {
		posting.Go(func() {
			for n := range postsEach {
				id, _, err := g.post(mailTo(fmt.Sprintf("%d-%d", c, n)), "")
				if err != nil {
					return // The gateway is dead.
				}
				accepted[c] = append(accepted[c], id)
			}
		})
	}
	eventually(t, "taken mail awaits its answer", func() bool { return g.counts("sendgrid").Hanging > 0 })
	g.server.signal(syscall.SIGKILL)
	g.server.exits(-1)
	posting.Wait()
	eventually(t, "the cut calls have ended", func() bool { return g.counts("sendgrid").InFlight == 0 })
	g.fault("sendgrid", sandbox.None)

	g.serve()
	sent := map[string]wire.Message{}
	eventually(t, "every stored message is sent", func() bool {
		var all wire.List[wire.Message]
		g.get("/v1/messages?limit=1000", &all)
		for _, m := range all.Data {
			if m.Status != "sent" {
				return false
			}
			sent[m.ID] = m
		}
		return true
	})
	for _, ids := range accepted {
		for _, id := range ids {
			if _, stored := sent[id]; !stored {
				t.Errorf("%s was accepted and then lost", id)
			}
		}
	}

	copies, seconds := g.copies(), 0
	equal(t, "different mails taken", len(copies), len(sent))
	for _, m := range sent {
		if n := copies[m.Subject]; n == 0 || n > 2 || n == 2 && !m.PossibleDuplicate {
			t.Errorf("%s (%s) has %d copies, and possible_duplicate is %t", m.ID, story(&m), n, m.PossibleDuplicate)
		} else if n == 2 {
			seconds++
		}
	}
	if seconds == 0 {
		t.Error("the mail that was never answered was not sent again")
	}
}
