package deliverylog

import (
	"database/sql"
	"net/url"
	"strings"
	"time"
)

// WebhookStatus says where a webhook stands.
type WebhookStatus string

// The statuses of a webhook.
const (
	WebhookPending   WebhookStatus = "pending"
	WebhookDelivered WebhookStatus = "delivered"
	WebhookFailed    WebhookStatus = "failed"
)

// WebhookStatuses lists every status of a webhook.
func WebhookStatuses() []WebhookStatus {
	return []WebhookStatus{WebhookPending, WebhookDelivered, WebhookFailed}
}

// Webhook is one notification for one receiver.
type Webhook struct {
	ID string
	// URL may hold a secret: show its ReceiverName.
	URL       string
	Type      NotificationType
	Body      []byte
	CreatedAt time.Time
	ExpiresAt time.Time

	Status WebhookStatus
	// DueAt is zero unless the webhook is pending.
	DueAt   time.Time
	Tries   int
	TriedAt time.Time
	// Code is the HTTP status of the last try, or 0 if it had no reply.
	Code int
	// Error says why the last try had no reply, or why no more will be made.
	Error string
}

const selectWebhooks = `SELECT id, url, type, body, created_at, expires_at, status, due_at, tries, tried_at, code, error FROM outbox`

func (s *snapshot) webhooks(query string, args ...any) (webhooks []Webhook) {
	s.each(func(rows *sql.Rows) error {
		var w Webhook
		err := rows.Scan(&w.ID, &w.URL, &w.Type, &w.Body, timeColumn{&w.CreatedAt}, timeColumn{&w.ExpiresAt},
			&w.Status, timeColumn{&w.DueAt}, &w.Tries, timeColumn{&w.TriedAt}, &w.Code, &w.Error)
		webhooks = append(webhooks, w)
		return err
	}, query, args...)
	return webhooks
}

// A part of a path that is this long is taken for a token.
const minTokenBytes = 16

// ReceiverName is a receiver's URL without the parts that can hold a secret: the
// user and password, the query, and each long part of the path.
func ReceiverName(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return "***"
	}
	parts := strings.Split(u.EscapedPath(), "/")
	for i, part := range parts {
		if len(part) >= minTokenBytes {
			parts[i] = "***"
		}
	}
	return u.Scheme + "://" + u.Host + strings.Join(parts, "/")
}
