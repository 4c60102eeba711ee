package deliverylog

import (
	"context"
	"time"

	"github.com/mailover/mailover/deliverylog/internal/engine"
)

const (
	webhooksDue = selectWebhooks + ` WHERE url = ? AND due_at <= ? AND NOT id ` + engine.InList
	nextWebhook = `SELECT due_at FROM outbox WHERE url = ? AND due_at > ? ORDER BY due_at LIMIT 1`
)

// DueWebhooks selects the webhooks that can be tried now at one receiver.
type DueWebhooks struct {
	URL   string
	Limit int
	// Except are the ids of those that the caller has in hand.
	Except []string
	// LatestFirst starts with the one that fell due last.
	LatestFirst bool
}

func (d DueWebhooks) query() string {
	if d.LatestFirst {
		return webhooksDue + ` ORDER BY due_at DESC, id DESC LIMIT ?`
	}
	return webhooksDue + ` ORDER BY due_at, id LIMIT ?`
}

// Due returns the webhooks that d selects. next is when the first of those that are
// not due yet will be, or zero if there are none.
func (o Outbox) Due(ctx context.Context, d DueWebhooks, now time.Time) (due []Webhook, next time.Time, err error) {
	err = read(ctx, o.log.reader, func(s *snapshot) {
		due = s.webhooks(d.query(), d.URL, now.UnixMilli(), asJSON(&d.Except), d.Limit)
		next = s.earliest(nextWebhook, d.URL, now.UnixMilli())
	})
	return due, next, err
}

// Try is the result of posting a webhook once.
type Try struct {
	ID string
	At time.Time
	// Code is the HTTP status. If there was none it is 0, and Error says why.
	Code  int
	Error string
	// RetryAt is when to try again, unless this try delivered the webhook.
	RetryAt time.Time
}

// Delivered reports whether the receiver took the webhook.
func (t Try) Delivered() bool { return t.Code/100 == 2 }

// Record stores tries in one transaction. A webhook that was given up on during its
// try stays failed, unless the try delivered it.
func (o Outbox) Record(ctx context.Context, tries []Try) error {
	const tried = `UPDATE outbox SET tries = tries + 1, tried_at = ?, code = ?, error = ?, `
	return o.log.writer.write(ctx, ordinary, 0, func(t *tx) {
		for _, try := range tries {
			args := []any{try.At.UnixMilli(), try.Code, try.Error}
			if try.Delivered() {
				t.exec(tried+`status = ?, due_at = NULL WHERE id = ?`, append(args, WebhookDelivered, try.ID)...)
			} else {
				t.exec(tried+`due_at = ? WHERE id = ? AND due_at IS NOT NULL`, append(args, ceilMilli(try.RetryAt), try.ID)...)
			}
		}
	})
}

// Retry makes a webhook due now, with its whole life ahead of it, and returns it.
// One that is delivered gives an *IllegalError.
func (o Outbox) Retry(ctx context.Context, w Webhook, now time.Time) (Webhook, error) {
	now = stored(now)
	w.Status, w.DueAt, w.ExpiresAt, w.Error = WebhookPending, now, now.Add(webhookLife), ""
	var changed bool
	err := o.log.writer.write(ctx, ordinary, 0, func(t *tx) {
		t.try(func(pending bool) { changed = pending }, `UPDATE outbox SET status = ?, due_at = ?, expires_at = ?, error = '' WHERE id = ? AND status != ?`,
			w.Status, w.DueAt.UnixMilli(), w.ExpiresAt.UnixMilli(), w.ID, WebhookDelivered)
		t.posted, t.news = true, true
	})
	if err == nil && !changed {
		err = &IllegalError{Why: "the receiver already has this webhook"}
	}
	return w, err
}
