package deliverylog

import (
	"context"
	"math"
	"time"

	"github.com/mailover/mailover/deliverylog/internal/engine"
)

// sweepBatch is how many webhooks one write may fail or delete, so that mail never
// waits long behind it.
const sweepBatch = 250

const (
	// aboutProvider is spelled as in the index outbox_by_expiry.
	aboutProvider = `type LIKE 'provider.%'`
	pendingAt     = ` FROM outbox WHERE url = ? AND due_at IS NOT NULL`

	nextReceiver   = `SELECT url FROM outbox WHERE url > ? AND due_at IS NOT NULL ORDER BY url LIMIT 1`
	countPending   = `SELECT count(*)` + pendingAt
	leastNeeded    = `SELECT id` + pendingAt + ` ORDER BY ` + aboutProvider + `, expires_at LIMIT ?`
	expiredPending = `SELECT id` + pendingAt + ` AND (` + aboutProvider + `) IN (FALSE, TRUE) AND expires_at <= ? LIMIT ?`
	newestSurplus  = `SELECT id FROM outbox WHERE status = ? ORDER BY id DESC LIMIT 1 OFFSET ?`
	endedUpTo      = `SELECT id FROM outbox WHERE status = ? AND id <= ? LIMIT ?`
)

// Pending counts the pending webhooks of each URL that has any. It reads an index
// entry for each.
func (o Outbox) Pending(ctx context.Context) (map[string]int, error) {
	counts := map[string]int{}
	err := read(ctx, o.log.searcher, func(s *snapshot) {
		for urls := s.ids(nextReceiver, ""); len(urls) > 0; urls = s.ids(nextReceiver, urls[0]) {
			counts[urls[0]] = s.count(countPending, urls[0])
		}
	})
	return counts, err
}

// GiveUp fails up to limit of a receiver's pending webhooks, and returns how many. It
// takes the oldest first, and those about providers only when no others are left.
func (o Outbox) GiveUp(ctx context.Context, url string, limit int, why string) (int, error) {
	return o.sweep(ctx, limit, failWebhooks(why), leastNeeded, url)
}

// Expire fails a receiver's pending webhooks whose time has run out, and returns how many.
func (o Outbox) Expire(ctx context.Context, url string, now time.Time) (int, error) {
	return o.sweep(ctx, math.MaxInt, failWebhooks("not delivered in three days"), expiredPending, url, now.UnixMilli())
}

func failWebhooks(why string) func(*tx, []string) {
	return func(t *tx, ids []string) {
		t.exec(`UPDATE outbox SET status = ?, due_at = NULL, error = ? WHERE due_at IS NOT NULL AND id `+engine.InList,
			WebhookFailed, why, asJSON(&ids))
	}
}

// Prune deletes the delivered and the failed webhooks that were made before a time,
// and all but the newest keep of each.
func (o Outbox) Prune(ctx context.Context, before time.Time, keep int) error {
	for _, status := range []WebhookStatus{WebhookDelivered, WebhookFailed} {
		last := webhookID(firstID(before))
		err := read(ctx, o.log.searcher, func(s *snapshot) {
			for _, id := range s.ids(newestSurplus, status, keep) {
				last = max(last, id)
			}
		})
		if err == nil {
			_, err = o.sweep(ctx, math.MaxInt, deleteWebhooks, endedUpTo, status, last)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func deleteWebhooks(t *tx, ids []string) {
	t.exec(`DELETE FROM outbox WHERE due_at IS NULL AND id `+engine.InList, asJSON(&ids))
}

// sweep changes, a batch at a time, up to limit of the webhooks that a query selects.
// The query's last parameter is the size of the batch. The search for them takes none
// of the writer's time.
func (o Outbox) sweep(ctx context.Context, limit int, change func(*tx, []string), query string, args ...any) (n int, err error) {
	for more := true; more && n < limit; {
		var ids []string
		err = read(ctx, o.log.searcher, func(s *snapshot) { ids = s.ids(query, append(args, min(sweepBatch, limit-n))...) })
		if err == nil && len(ids) > 0 {
			err = o.log.writer.write(ctx, ordinary, 0, func(t *tx) { change(t, ids) })
		}
		if err != nil {
			return n, err
		}
		n, more = n+len(ids), len(ids) == sweepBatch
	}
	return n, nil
}
