package deliverylog

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mailover/mailover/providers"
)

// Restoration is the first start on a backup. The gateway that was copied ran on, so
// what the copy has as unfinished may have gone out since.
type Restoration struct {
	log *Log
	// TakenAt is when the backup was made. It is zero if the log is not a backup.
	TakenAt time.Time
}

// Restoration reads the mark that Backup leaves.
func (l *Log) Restoration(ctx context.Context) (r Restoration, err error) {
	r.log = l
	err = read(ctx, l.reader, func(s *snapshot) { r.TakenAt = s.earliest(`SELECT taken_at FROM backup`) })
	return r, err
}

// Mail returns up to limit messages that have a status, in order of id, after one.
// It returns none once another node has finished, since that one is sending by now.
func (r Restoration) Mail(ctx context.Context, status Status, afterID string, limit int) (messages []*Message, err error) {
	err = read(ctx, r.log.reader, func(s *snapshot) {
		messages = s.messages(`SELECT id FROM messages WHERE status = ? AND id > ? AND EXISTS (SELECT 1 FROM backup)
			ORDER BY id LIMIT ?`, status, afterID, limit)
	})
	return messages, err
}

// Doubts reports whether a message could have gone out since the backup, and does not
// say so yet.
func (r Restoration) Doubts(m *Message, now time.Time) bool {
	return !m.SendAt.After(now) && !slices.ContainsFunc(m.Attempts, func(a Attempt) bool {
		return a.Restored() && a.StartedAt.Equal(r.TakenAt)
	})
}

// Finish removes the mark.
func (r Restoration) Finish(ctx context.Context) error {
	return r.log.writer.write(ctx, urgent, 0, func(t *tx) { t.exec(`DELETE FROM backup`) })
}

// Restored reports whether the attempt stands for the calls that may have been made
// after a backup. It names no provider, and counts against none.
func (a *Attempt) Restored() bool { return a.Provider == "" }

// Restore adds such an attempt, for the recipients that are pending, if any.
type Restore struct {
	TakenAt time.Time
	// First, if it is not nil, ends the call that was in flight.
	First Step
}

func (r Restore) apply(c *Change) error {
	if r.First != nil {
		if err := c.Apply(r.First); err != nil {
			return err
		}
	}
	m := c.After
	if m.Status != Queued {
		return nil
	}
	a := Attempt{MessageID: m.ID, Number: len(m.Attempts) + 1, StartedAt: r.TakenAt, EndedAt: c.now}
	a.Reply = providers.Reply{Outcome: providers.Unknown, Detail: fmt.Sprintf(
		"restored from a backup of %s; the message may have gone out after that", r.TakenAt.Format(time.RFC3339))}
	for _, to := range m.Pending() {
		a.Recipients = append(a.Recipients, AttemptRecipient{Email: to.Email, Outcome: providers.Unknown})
	}
	m.Attempts = append(m.Attempts, a)
	return nil
}
