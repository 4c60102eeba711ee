package failover

import (
	"testing"
	"time"

	"github.com/mailover/mailover/config"
	"github.com/mailover/mailover/deliverylog"
	"github.com/mailover/mailover/providers"
)

func TestBulkActionsTouchEachMatchOnceAndDryRunsNone(t *testing.T) {
	scenario(t, func(t *testing.T, g *gateway) {
		const n = 2*batchSize + 5
		g.cfg.Priority = config.InOrder("a")
		g.submit()
		ids, shop := g.submitMany(n, sendIn(time.Hour)), deliverylog.MessageFilter{Client: "shop"}
		want := BulkResult{Matched: n + 1, Changed: n, Skipped: 1}
		for _, dryRun := range []bool{true, false} {
			equal(t, "queued", g.Queued(), n)
			got, err := g.CancelAll(t.Context(), shop, dryRun)
			g.must(err)
			equal(t, "canceled", got, want)
		}
		pass(2 * time.Hour)

		// Each fails again at once, and so matches again.
		g.b.set(answer(reply(providers.Unfit, "403")))
		got, err := g.RetryAll(t.Context(), shop, RetryOptions{Via: "b"}, false)
		g.must(err)
		equal(t, "retried", got, want)
		pass(time.Minute)
		g.expect(ids[0], "b:unfit → failed unfit")
		equal(t, "calls", len(g.b.seen()), n)

		_, err = g.CancelAll(t.Context(), deliverylog.MessageFilter{}, true)
		equal(t, "error", err, ErrEmptyFilter)
		_, err = g.RetryAll(t.Context(), shop, RetryOptions{Via: "nobody"}, true)
		equal(t, "error", err, ErrUnknownProvider)
	})
}

func TestBulkActionLooksAgainOnlyAtWhatStillMatches(t *testing.T) {
	scenario(t, func(t *testing.T, g *gateway) {
		g.cfg.Priority = config.InOrder("a")
		g.a.set(answer(reply(providers.Unfit, "403")))
		ids := g.submitMany(2)
		stale := []*deliverylog.Message{g.get(ids[0]), g.get(ids[1])}
		for i, via := range []string{"a", "b"} {
			_, err := g.Retry(t.Context(), stale[i], RetryOptions{Via: via})
			g.must(err)
		}
		g.expect(ids[1], "a:unfit b:accepted → sent")

		b := bulk{loop: g.Loop, filter: deliverylog.MessageFilter{Status: deliverylog.Failed}, step: deliverylog.Retry{Force: true, GiveUpAfter: time.Hour}}
		again, err := b.act(t.Context(), stale)
		if err != nil || len(again) != 1 || story(again[0]) != "a:unfit a:unfit → failed unfit" || b.result != (BulkResult{Skipped: 1}) {
			t.Errorf("%d to look at again after %+v, error %v", len(again), b.result, err)
		}
	})
}
