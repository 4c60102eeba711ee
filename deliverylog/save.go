package deliverylog

import (
	"context"
	"fmt"
	"slices"

	"github.com/mailover/mailover/email"
)

var (
	insertMessage = `INSERT INTO messages ` + values(messageColumns+", from_folded") + `
		ON CONFLICT (idempotency_key, client) WHERE idempotency_key IS NOT NULL DO NOTHING`
	updateMessage = `UPDATE messages SET ` + assign(messageChanging) + ` WHERE id = ? AND version = ?`
	insertAttempt = `INSERT INTO attempts ` + values(attemptColumns)
	updateAttempt = `UPDATE attempts SET ` + assign(attemptChanging) + ` WHERE message_id = ? AND number = ?`
)

// Insert stores new messages in one transaction and reports which of them it
// stored. It leaves out each whose key is taken: the unique index on client and
// key settles a race. With allOrNone, one such leaves out all.
func (l *Log) Insert(ctx context.Context, changes []*Change, allOrNone bool) ([]bool, error) {
	contents, bytes := make([][]byte, len(changes)), 0
	for i, c := range changes {
		err := c.complete()
		if err == nil {
			contents[i], err = encodeContent(c.content)
		}
		if err != nil {
			return nil, err
		}
		bytes += len(contents[i])
	}
	postings := l.postings(changes)
	together := allOrNone && len(changes) > 1
	stored := make([]bool, len(changes))
	err := l.writer.write(ctx, ordinary, bytes, func(t *tx) {
		if together {
			t.control("SAVEPOINT together")
			defer t.control("RELEASE together")
		}
		for i, c := range changes {
			if stored[i] = t.insert(c, contents[i], postings[i]); together && !stored[i] {
				t.control("ROLLBACK TO together")
				clear(stored)
				return
			}
		}
		for i, c := range changes {
			if stored[i] {
				t.countMessages(c.After.Status, 1)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return stored, nil
}

// Commit stores changes in one transaction and reports which of them it stored.
// It leaves out each whose message, or whose recipients' place on the suppression
// list, has changed since it was read; the caller reads that again and decides afresh.
func (l *Log) Commit(ctx context.Context, changes ...*Change) ([]bool, error) {
	return l.commit(ctx, urgent, changes)
}

// CommitBulk is Commit for work that can wait: verdicts and new mail go first.
func (l *Log) CommitBulk(ctx context.Context, changes ...*Change) ([]bool, error) {
	return l.commit(ctx, background, changes)
}

func (l *Log) commit(ctx context.Context, p precedence, changes []*Change) ([]bool, error) {
	for _, c := range changes {
		if err := c.complete(); err != nil {
			return nil, err
		}
	}
	stored, postings := make([]bool, len(changes)), l.postings(changes)
	err := l.writer.write(ctx, p, 0, func(t *tx) {
		for i, c := range changes {
			stored[i] = t.update(c, postings[i])
		}
	})
	if err != nil {
		return nil, err
	}
	return stored, nil
}

func (l *Log) postings(changes []*Change) [][]posting {
	postings := make([][]posting, len(changes))
	for i, c := range changes {
		postings[i] = l.Outbox().address(c.notifications)
	}
	return postings
}

// complete refuses a change that would leave a message where nothing finds it.
func (c *Change) complete() error {
	if c.Before == nil && len(c.After.Attempts) > 0 {
		return fmt.Errorf("message %s has an attempt before it is stored", c.After.ID)
	}
	if m := c.After; m.Status == Queued && (m.Lane == "" || m.DueAt.IsZero()) {
		return fmt.Errorf("message %s is queued but was not filed in a lane", m.ID)
	}
	return nil
}

func (t *tx) insert(c *Change, content []byte, postings []posting) bool {
	m := c.After
	if !t.exec(insertMessage, append(m.fields(), email.Fold(m.From.Email))...) {
		return false
	}
	t.exec(`INSERT INTO contents (message_id, content) VALUES (?, ?)`, m.ID, content)
	for i, r := range m.Recipients {
		t.exec(`INSERT INTO recipients (message_id, position, kind, name, email, folded, status, provider)
			VALUES (?, ?, ?, ?, ?, ?, ?, ?)`, m.ID, i, r.Kind, r.Name, r.Email, email.Fold(r.Email), r.Status, r.Provider)
	}
	t.tag(m)
	t.enqueue(m)
	t.post(postings)
	return true
}

func (t *tx) tag(m *Message) {
	for _, tag := range m.Tags {
		t.exec(`INSERT INTO tags (tag, message_id) VALUES (?, ?) ON CONFLICT DO NOTHING`, tag, m.ID)
	}
}

func (t *tx) update(c *Change, postings []posting) bool {
	before, m := c.Before, c.After
	if !t.screen(c) || !t.exec(updateMessage, append(m.changingFields(), m.ID, before.version)...) {
		return false
	}
	for i, r := range m.Recipients {
		if r != before.Recipients[i] {
			t.exec(`UPDATE recipients SET status = ?, provider = ?, suppressed = ? WHERE message_id = ? AND position = ?`,
				r.Status, r.Provider, r.suppressed, m.ID, i)
		}
	}
	t.countMessages(before.Status, -1)
	t.countMessages(m.Status, 1)
	t.saveAttempts(c)
	if c.rewrites {
		t.rewrite(before, m)
	}
	if before.Status == Queued {
		t.exec(`DELETE FROM queue WHERE message_id = ?`, m.ID)
	}
	t.enqueue(m)
	if !c.rest.until.IsZero() {
		t.saveRest(c.rest)
	}
	for _, s := range c.suppressions {
		t.suppress(s)
	}
	t.post(postings)
	return true
}

func (t *tx) saveAttempts(c *Change) {
	before, after := c.Before.Attempts, c.After.Attempts
	for i := range after {
		a := &after[i]
		switch {
		case i >= len(before):
			t.toFeed(&Attempt{}, a)
			t.exec(insertAttempt, a.fields()...)
			t.addUsage(a, a.Used())
			t.countAttempt(a, 1)
		case slices.Contains(c.touched, a.Number):
			t.toFeed(&before[i], a)
			t.exec(updateAttempt, append(a.changingFields(), a.MessageID, a.Number)...)
			t.addUsage(a, a.Used()-before[i].Used())
			t.countAttempt(&before[i], -1)
			t.countAttempt(a, 1)
		}
	}
}

func (t *tx) enqueue(m *Message) {
	if m.Status == Queued {
		t.exec(`INSERT INTO queue (message_id, client, lane, due_at, ready_at, expires_at) VALUES (?, ?, ?, ?, ?, ?)`,
			m.ID, m.Client, m.Lane, m.DueAt.UnixMilli(), m.ReadyAt.UnixMilli(), m.ExpiresAt.UnixMilli())
	}
}
