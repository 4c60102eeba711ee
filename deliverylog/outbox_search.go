package deliverylog

import (
	"context"
	"strings"
	"time"
)

// NotificationTypes lists every type of notification.
func NotificationTypes() []NotificationType {
	return []NotificationType{
		MessageSent, MessagePartial, MessageFailed, MessageUncertain, MessageDelivered, MessageBounced, MessageComplained,
		ProviderDown, ProviderRecovered, ProviderUnconfirmed, ProviderQuotaLow,
	}
}

// WebhookFilter selects the webhooks that meet all of its non-zero fields.
type WebhookFilter struct {
	Status WebhookStatus
	Type   NotificationType
	// Since is inclusive and Until exclusive, on the time of creation.
	Since, Until time.Time
}

// List returns a page of webhooks, and the cursor of the next if there is one.
func (o Outbox) List(ctx context.Context, f WebhookFilter, p Page) (webhooks []Webhook, next string, err error) {
	query, args, err := f.query(p)
	if err != nil {
		return nil, "", err
	}
	err = read(ctx, o.log.searcher, func(s *snapshot) { webhooks = s.webhooks(query, args...) })
	if len(webhooks) > p.Limit {
		webhooks = webhooks[:p.Limit]
		next = webhooks[p.Limit-1].ID
	}
	return webhooks, next, err
}

func (f WebhookFilter) query(p Page) (string, []any, error) {
	var w where
	if f.Status != "" {
		w.add("status = ?", f.Status)
	}
	if f.Type != "" {
		w.add("type = ?", f.Type)
	}
	if !f.Since.IsZero() {
		w.add("id >= ?", webhookID(firstID(f.Since)))
	}
	before, until := p.Cursor, webhookID(firstID(f.Until))
	if before != "" && (!strings.HasPrefix(before, webhookPrefix) || len(before) != len(until)) {
		return "", nil, ErrBadCursor
	}
	if !f.Until.IsZero() && (before == "" || until < before) {
		before = until
	}
	if before != "" {
		w.add("id < ?", before)
	}
	return selectWebhooks + w.String() + " ORDER BY id DESC LIMIT ?", append(w.args, p.Limit+1), nil
}

// Get returns the webhook with this id, and whether there is one.
func (o Outbox) Get(ctx context.Context, id string) (w Webhook, found bool, err error) {
	err = read(ctx, o.log.searcher, func(s *snapshot) {
		for _, w = range s.webhooks(selectWebhooks+` WHERE id = ?`, id) {
			found = true
		}
	})
	return w, found, err
}
