package deliverylog

import (
	"errors"
	"slices"
	"time"
)

// ErrContentDropped means that a message has its record and no longer its content.
var ErrContentDropped = errors.New("the message's content was dropped, by retention or because a recipient was erased")

// longAgo lies before every cutoff, so whatever is dated so goes at once.
var longAgo = time.UnixMilli(1).UTC()

// cutoff returns the latest time from which something kept for a span is due to go.
func cutoff(now time.Time, keep time.Duration) time.Time {
	if t := now.Add(-keep); t.After(longAgo) {
		return t
	}
	return longAgo
}

// deriveRetention sets the times from which the record and the content are kept.
// They are zero for as long as either may be needed to send the mail.
func (m *Message) deriveRetention() {
	m.settledAt, m.spareAt = time.Time{}, time.Time{}
	switch {
	case !m.Status.Ended():
		return
	case m.forNobody():
		m.settledAt, m.spareAt = longAgo, longAgo
	case slices.ContainsFunc(m.Attempts, func(a Attempt) bool { return !a.LookupAt.IsZero() }):
		return // the answer may revive the message
	case m.Erased():
		m.settledAt, m.spareAt = m.EndedAt, longAgo
	case m.Status == Sent:
		m.settledAt, m.spareAt = m.EndedAt, m.EndedAt
	case !m.deadline.IsZero(): // past which no retry is allowed
		m.settledAt, m.spareAt = m.EndedAt, slices.MaxFunc([]time.Time{m.EndedAt, m.deadline}, time.Time.Compare)
	default:
		m.settledAt = m.EndedAt
	}
	if m.ContentDropped() {
		m.spareAt = time.Time{}
	}
}

// ContentDropped reports whether the bodies and the subject are gone.
func (m *Message) ContentDropped() bool { return !m.ContentDroppedAt.IsZero() }

// Keep says how long a client's mail is kept once it has ended.
type Keep struct{ Content, Log time.Duration }

// Next returns when the message is next due to lose something, or the zero time.
func (k Keep) Next(m *Message) time.Time {
	return earlier(dueAt(m.spareAt, k.Content), dueAt(m.settledAt, k.Log))
}

func dueAt(from time.Time, keep time.Duration) time.Time {
	if from.IsZero() || from.Equal(longAgo) {
		return from
	}
	return from.Add(keep)
}

// earlier treats the zero time as never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// DropContent drops the bodies and the subject if they have been spare for as
// long as they are kept, and otherwise does nothing.
type DropContent struct{ Keep time.Duration }

func (d DropContent) apply(c *Change) error {
	m := c.After
	if m.spareAt.IsZero() || m.spareAt.After(cutoff(c.now, d.Keep)) {
		return nil
	}
	m.ContentDroppedAt, c.rewrites = c.now, true
	m.dropTraces(d.Keep == 0 || m.Erased())
	return nil
}

// dropTraces takes out of the record what would tell of content that is gone.
func (m *Message) dropTraces(secret bool) {
	m.Subject = ""
	switch {
	case m.IdempotencyKey == "":
		m.Fingerprint = nil
	case secret:
		m.Fingerprint = m.Fingerprint[:min(len(m.Fingerprint), fingerprintStub)]
	}
	if m.erasure == erasedSender {
		m.From.Name, m.From.Email = "", erasedAddress("sender")
	}
}

// fingerprintStub is what is left of the fingerprint of secret content: its version
// and one byte. The whole would give a six-digit code away in a million guesses.
const fingerprintStub = 2
