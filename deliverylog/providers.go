package deliverylog

import (
	"context"
	"database/sql"
	"time"
)

// Providers keeps what a restart must not forget about each provider.
type Providers struct{ log *Log }

// Providers returns the log's memory of providers.
func (l *Log) Providers() Providers { return Providers{l} }

// ProviderState is what holds a provider back, beyond its own health.
type ProviderState struct {
	Paused    bool
	RestUntil time.Time
	// UnconfirmedSince is set while the provider is marked as delivering nothing.
	UnconfirmedSince time.Time
}

// State returns a provider's state, which is zero for one never heard of.
func (p Providers) State(ctx context.Context, name string) (state ProviderState, err error) {
	err = read(ctx, p.log.db.Reader, func(s *snapshot) {
		s.each(func(rows *sql.Rows) error {
			return rows.Scan(&state.Paused, timeColumn{&state.RestUntil}, timeColumn{&state.UnconfirmedSince})
		}, `SELECT paused, rest_until, unconfirmed_since FROM providers WHERE name = ?`, name)
	})
	return state, err
}

// SetPaused records that an operator paused or resumed a provider.
func (p Providers) SetPaused(ctx context.Context, name string, paused bool) error {
	return p.log.writer.write(ctx, urgent, 0, func(t *tx) {
		t.exec(`INSERT INTO providers (name, paused) VALUES (?, ?)
			ON CONFLICT (name) DO UPDATE SET paused = excluded.paused`, name, paused)
	})
}

// SetUnconfirmed marks a provider as delivering nothing since a time or, with the
// zero time, lifts the mark. The notice goes out with it.
func (p Providers) SetUnconfirmed(ctx context.Context, name string, since time.Time, notice Notification) error {
	postings := p.log.Outbox().address(func() []Notification { return []Notification{notice} })
	return p.log.writer.write(ctx, urgent, 0, func(t *tx) {
		t.exec(`INSERT INTO providers (name, unconfirmed_since) VALUES (?, ?)
			ON CONFLICT (name) DO UPDATE SET unconfirmed_since = excluded.unconfirmed_since`, name, timeColumn{&since})
		t.post(postings)
	})
}

func (t *tx) saveRest(r rest) {
	t.exec(`INSERT INTO providers (name, rest_until) VALUES (?, ?)
		ON CONFLICT (name) DO UPDATE SET rest_until = excluded.rest_until
		WHERE providers.rest_until IS NULL OR providers.rest_until < excluded.rest_until`, r.provider, r.until.UnixMilli())
}

// Used counts the recipients that a provider took or may have taken on the days,
// in UTC, from that of since onward.
func (p Providers) Used(ctx context.Context, name string, since time.Time) (n int, err error) {
	err = read(ctx, p.log.db.Reader, func(s *snapshot) {
		s.each(func(rows *sql.Rows) error { return rows.Scan(&n) },
			`SELECT coalesce(sum(recipients), 0) FROM usage WHERE provider = ? AND day >= ?`, name, day(since))
	})
	return n, err
}

func (t *tx) addUsage(a *Attempt, recipients int) {
	if recipients != 0 && !a.Restored() {
		t.exec(`INSERT INTO usage (provider, day, recipients) VALUES (?, ?, ?)
			ON CONFLICT (provider, day) DO UPDATE SET recipients = usage.recipients + excluded.recipients`,
			a.Provider, day(a.StartedAt), recipients)
	}
}

func day(t time.Time) int64 { return t.Truncate(24 * time.Hour).UnixMilli() }

// Call is an attempt as a rate limit sees it.
type Call struct {
	StartedAt  time.Time
	Recipients int
}

// Calls returns the calls made to a provider since a time, the earliest first.
func (p Providers) Calls(ctx context.Context, name string, since time.Time) (calls []Call, err error) {
	err = read(ctx, p.log.db.Reader, func(s *snapshot) {
		s.each(func(rows *sql.Rows) error {
			var c Call
			err := rows.Scan(timeColumn{&c.StartedAt}, &c.Recipients)
			calls = append(calls, c)
			return err
		}, `SELECT started_at, json_array_length(recipients) FROM attempts
			WHERE provider = ? AND started_at >= ? ORDER BY started_at`, name, since.UnixMilli())
	})
	return calls, err
}
