package deliverylog

import (
	"time"

	"github.com/mailover/mailover/providers"
)

// trail is what all the attempts at a message add up to for one recipient.
type trail struct {
	copies     int    // calls that were or may have been taken
	takenBy    string // the last provider that took it
	doubtedAt  string // the last provider that may have
	rejectedBy string // in this run
	done       bool   // taken, and not asked for again since
	calling    bool
}

func (m *Message) trails() map[string]trail {
	trails := make(map[string]trail, len(m.Recipients))
	for i := range m.Attempts {
		a := &m.Attempts[i]
		for _, r := range a.Recipients {
			t := trails[r.Email]
			if r.Outcome.MayHaveGone() {
				t.copies++
			}
			switch {
			case a.InFlight():
				t.calling = true
			case r.Outcome == providers.Accepted:
				t.takenBy, t.done = a.Provider, i >= m.resendStart
			case r.Outcome == providers.Unknown:
				t.doubtedAt = a.Provider
			case r.Outcome == providers.Rejected && i >= m.runStart:
				t.rejectedBy = a.Provider
			}
			trails[r.Email] = t
		}
	}
	return trails
}

// status puts what may have gone out before what certainly did not, so that
// "failed" and "rejected" are never said of mail that someone may have received.
func (t trail) status(stopped bool) (RecipientStatus, string) {
	switch {
	case !t.done && t.rejectedBy == "" && !stopped:
		return RecipientPending, ""
	case t.takenBy != "":
		return RecipientSent, t.takenBy
	case t.doubtedAt != "":
		return RecipientUncertain, t.doubtedAt
	case t.rejectedBy != "":
		return RecipientRejected, t.rejectedBy
	default:
		return RecipientFailed, ""
	}
}

// derive recomputes every status from the attempts, so that none can disagree
// with them.
func (m *Message) derive(now time.Time) {
	trails := m.trails()
	count := map[RecipientStatus]int{}
	m.PossibleDuplicate = false
	for i := range m.Recipients {
		r := &m.Recipients[i]
		t := trails[r.Email]
		r.Status, r.Provider = t.status(m.stopped != "")
		count[r.Status]++
		// A copy that is decided on counts before its call is made.
		if r.Status == RecipientPending && !t.calling && m.WaitingFor != WaitConfirmation {
			t.copies++
		}
		m.PossibleDuplicate = m.PossibleDuplicate || t.copies > 1
	}

	was := m.Status
	m.Status, m.Reason = m.conclude(count)
	m.UpdatedAt = now
	if m.Status != Queued {
		m.Lane, m.WaitingFor, m.DueAt = "", "", time.Time{}
	}
	switch {
	case !m.Status.Ended():
		m.EndedAt = time.Time{}
	case m.Status != was:
		m.EndedAt = now
	}
}

func (m *Message) conclude(count map[RecipientStatus]int) (Status, Reason) {
	reason := m.stopped
	if reason == "" {
		reason = ReasonRejected
	}
	switch {
	case m.inFlight():
		return Sending, ""
	case count[RecipientPending] > 0:
		return Queued, ""
	case count[RecipientSent] == len(m.Recipients):
		return Sent, ""
	case count[RecipientUncertain] > 0:
		return Uncertain, reason
	case count[RecipientSent] > 0:
		return Partial, reason
	case reason == ReasonCanceled:
		return Canceled, ""
	default:
		return Failed, reason
	}
}
