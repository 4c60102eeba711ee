package deliverylog

import (
	"context"
	"database/sql"
	"time"

	"github.com/mailover/mailover/providers"
)

// Queue finds the work that is waiting. Each query follows an index, so its cost
// does not grow with the log or the backlog.
type Queue struct{ db *sql.DB }

// Queue returns the log's queue.
func (l *Log) Queue() Queue { return Queue{l.db.Reader} }

// Batch is the first few messages that are due for something.
type Batch struct {
	Messages []*Message
	// Next is when the first of the others is due. It is zero if there are none.
	Next time.Time
}

// Due returns up to limit messages of a lane that are due, the earliest first.
func (q Queue) Due(ctx context.Context, lane Lane, now time.Time, limit int) (Batch, error) {
	return q.batch(ctx, now, limit,
		`SELECT message_id, due_at FROM queue WHERE lane = ? ORDER BY due_at, message_id LIMIT ?`, lane, limit+1)
}

// Expired returns up to limit queued messages whose time has run out.
func (q Queue) Expired(ctx context.Context, now time.Time, limit int) (Batch, error) {
	return q.batch(ctx, now, limit, `SELECT message_id, expires_at FROM queue ORDER BY expires_at LIMIT ?`, limit+1)
}

// Lookups returns the messages of up to limit attempts that have this outcome and
// are due for a look-up. A message appears once for each such attempt.
func (q Queue) Lookups(ctx context.Context, outcome providers.Outcome, now time.Time, limit int) (Batch, error) {
	return q.batch(ctx, now, limit, `SELECT message_id, lookup_at FROM attempts
		WHERE outcome = ? AND lookup_at IS NOT NULL ORDER BY lookup_at LIMIT ?`, outcome.String(), limit+1)
}

// Sending returns up to limit messages that have a call in flight.
func (q Queue) Sending(ctx context.Context, limit int) (messages []*Message, err error) {
	err = read(ctx, q.db, func(s *snapshot) {
		messages = s.messages(`SELECT id FROM messages WHERE status = ? LIMIT ?`, Sending, limit)
	})
	return messages, err
}

// batch runs a query for ids and times, in order of time.
func (q Queue) batch(ctx context.Context, now time.Time, limit int, query string, args ...any) (b Batch, err error) {
	err = read(ctx, q.db, func(s *snapshot) {
		var ids []string
		s.each(func(rows *sql.Rows) error {
			var id string
			var at time.Time
			err := rows.Scan(&id, timeColumn{&at})
			if len(ids) < limit && !at.After(now) {
				ids = append(ids, id)
			} else if b.Next.IsZero() {
				b.Next = at
			}
			return err
		}, query, args...)
		b.Messages = s.load(ids)
	})
	return b, err
}

// Lanes returns each lane that holds mail, with when its first message is due.
func (q Queue) Lanes(ctx context.Context) (map[Lane]time.Time, error) {
	lanes := map[Lane]time.Time{}
	err := read(ctx, q.db, func(s *snapshot) {
		// Hop from lane to lane: grouping would read every row of a backlog.
		var lane Lane
		for found := true; found; {
			found = false
			s.each(func(rows *sql.Rows) error {
				var due time.Time
				err := rows.Scan(&lane, timeColumn{&due})
				lanes[lane], found = due, true
				return err
			}, `SELECT lane, due_at FROM queue WHERE lane > ? ORDER BY lane, due_at LIMIT 1`, lane)
		}
	})
	return lanes, err
}

// CountByClient counts each client's queued messages. It reads the whole queue.
func (q Queue) CountByClient(ctx context.Context) (map[string]int, error) {
	counts := map[string]int{}
	err := read(ctx, q.db, func(s *snapshot) {
		s.each(func(rows *sql.Rows) error {
			var client string
			var n int
			err := rows.Scan(&client, &n)
			counts[client] = n
			return err
		}, `SELECT client, count(*) FROM queue GROUP BY client`)
	})
	return counts, err
}

// Age returns how long the oldest queued message has been ready to go.
func (q Queue) Age(ctx context.Context, now time.Time) (age time.Duration, err error) {
	err = read(ctx, q.db, func(s *snapshot) {
		if ready := s.earliest(`SELECT min(ready_at) FROM queue`); !ready.IsZero() {
			age = max(0, now.Sub(ready))
		}
	})
	return age, err
}
