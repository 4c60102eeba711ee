package test

import (
	"sync"
	"testing"

	"github.com/mailover/mailover/internal/wire"
)

func TestOneKeyMakesOneMessageAndOneMail(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "sendgrid")
	const key = "order-42"
	var posts [20]struct {
		id       string
		replayed bool
		err      error
	}
	var posting sync.WaitGroup
	for i := range posts {
		posting.Go(func() { posts[i].id, posts[i].replayed, posts[i].err = g.post(mailTo("receipt"), key) })
	}
	posting.Wait()
	id, replays := posts[0].id, 0
	for _, post := range posts {
		must(t, post.err)
		equal(t, "id", post.id, id)
		if post.replayed {
			replays++
		}
	}
	equal(t, "replays", replays, len(posts)-1)
	g.ended(id)

	g.restart()
	again, replayed, err := g.post(mailTo("receipt"), key)
	must(t, err)
	equal(t, "id after a restart", again, id)
	equal(t, "replayed after a restart", replayed, true)

	var all wire.List[wire.Message]
	g.get("/v1/messages", &all)
	equal(t, "messages", len(all.Data), 1)
	g.stop()
	equal(t, "calls", g.counts("sendgrid").Calls, 1)
	equal(t, "copies", g.copies()["receipt"], 1)
}
