package deliverylog

import (
	"context"
	"strings"
	"time"
)

// Outbox holds notifications until their receivers have them. Each is written in
// the transaction of the change that it tells of, so neither exists without the other.
type Outbox struct{ log *Log }

// Outbox returns the log's outbox.
func (l *Log) Outbox() Outbox { return Outbox{l} }

// Subscribers returns the URLs that are to get a type of notification.
type Subscribers func(NotificationType) []string

// Subscribe decides who gets the notifications of later changes. With nil, nobody does.
func (o Outbox) Subscribe(subscribers Subscribers) { o.log.subscribers.Store(&subscribers) }

// Add stores notifications that belong to no change.
func (o Outbox) Add(ctx context.Context, notifications ...Notification) error {
	mail := o.address(func() []Notification { return notifications })
	if len(mail) == 0 {
		return nil
	}
	return o.log.writer.write(ctx, urgent, 0, func(t *tx) { t.post(mail) })
}

// posting is a notification on its way into the outbox.
type posting struct {
	id, url string
	Notification
}

// address makes a posting for each subscriber, and no notifications if there are none.
func (o Outbox) address(notifications func() []Notification) (postings []posting) {
	subscribers := o.log.subscribers.Load()
	if subscribers == nil || *subscribers == nil {
		return nil
	}
	for _, n := range notifications() {
		n.At = stored(n.At)
		for _, url := range (*subscribers)(n.Type) {
			postings = append(postings, posting{webhookID(o.log.ids.next(time.Now())), url, n})
		}
	}
	return postings
}

const (
	webhookPrefix = "whk_"
	// webhookLife is how long a webhook may stay pending.
	webhookLife = 72 * time.Hour
)

// webhookID makes a webhook's id of a message's, so that it too sorts by time.
func webhookID(id string) string { return webhookPrefix + strings.TrimPrefix(id, idPrefix) }

func (t *tx) post(postings []posting) {
	for _, p := range postings {
		at := p.At.UnixMilli()
		t.exec(`INSERT INTO outbox (id, url, type, body, created_at, due_at, expires_at) VALUES (?, ?, ?, ?, ?, ?, ?)`,
			p.id, p.url, p.Type, asJSON(&p.Notification), at, at, p.At.Add(webhookLife).UnixMilli())
		t.posted, t.news = true, true
	}
}
