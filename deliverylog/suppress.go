package deliverylog

import (
	"slices"
	"time"

	"github.com/mailover/mailover/deliverylog/internal/sqlite"
	"github.com/mailover/mailover/email"
)

// Suppression keeps mail from an address, at every provider.
type Suppression struct {
	// Email is stored folded.
	Email string
	// Client is empty if the entry holds for all clients.
	Client string
	Reason SuppressionReason
	// Source is the provider that reported it, or whoever added it.
	Source string
	// MessageID is the message that led to it, if one did.
	MessageID string
	CreatedAt time.Time
	// ExpiresAt is zero for an entry that holds until it is lifted.
	ExpiresAt time.Time
}

// SuppressionReason says why an address is suppressed.
type SuppressionReason string

// The reasons for a suppression.
const (
	SuppressedBounce      SuppressionReason = "bounce"
	SuppressedComplaint   SuppressionReason = "complaint"
	SuppressedUnsubscribe SuppressionReason = "unsubscribe"
	SuppressedManual      SuppressionReason = "manual"
)

// inForce tests a suppression s against a client and a time in milliseconds.
func inForce(client, now string) string {
	return "s.client IN ('', " + client + ") AND (s.expires_at IS NULL OR s.expires_at > " + now + ")"
}

// Listed reports whether a pending recipient was on the suppression list when the
// message was read.
func (m *Message) Listed() bool { return slices.ContainsFunc(m.Recipients, Recipient.toSuppress) }

func (r Recipient) toSuppress() bool { return r.listed && r.Status == RecipientPending }

// Suppress takes the pending recipients that are on the suppression list off a
// queued message.
type Suppress struct {
	// Also names more to take off.
	Also []string
}

func (s Suppress) apply(c *Change) error {
	m := c.After
	if m.Status != Queued {
		return illegal("a message that is %s has nobody to suppress", m.Status)
	}
	for i, r := range m.Recipients {
		if r.toSuppress() {
			c.listed = append(c.listed, email.Fold(r.Email))
		}
		if r.toSuppress() || slices.Contains(s.Also, r.Email) {
			m.Recipients[i].suppressed = true
		}
	}
	return nil
}

// screen reports whether the suppression list is still as the change assumed. It
// runs in the change's own transaction, so no attempt can be stored for an address
// that was listed a moment before.
func (t *tx) screen(c *Change) bool {
	count := func(addresses []string) (n int) {
		if len(addresses) > 0 {
			t.scan(&n, `SELECT count(DISTINCT email) FROM suppressions s WHERE email `+sqlite.InList+` AND `+inForce("?", "?"),
				asJSON(&addresses), c.After.Client, time.Now().UnixMilli())
		}
		return n
	}
	return count(c.unlisted) == 0 && count(c.listed) == len(c.listed)
}

// suppress adds an entry. One that is there already gives way only if it would
// expire, so that the first reason is the one that is kept.
func (t *tx) suppress(s Suppression) {
	t.exec(`INSERT INTO suppressions (email, client, reason, source, message_id, created_at) VALUES (?, ?, ?, ?, ?, ?)
		ON CONFLICT (email, client) DO UPDATE SET (reason, source, message_id, created_at, expires_at) =
			(excluded.reason, excluded.source, excluded.message_id, excluded.created_at, NULL)
		WHERE suppressions.expires_at IS NOT NULL`,
		email.Fold(s.Email), s.Client, s.Reason, s.Source, s.MessageID, s.CreatedAt.UnixMilli())
}
