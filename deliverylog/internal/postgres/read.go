package postgres

import (
	"cmp"
	"context"
	"database/sql"

	"github.com/mailover/mailover/deliverylog/internal/engine"
)

type readPool struct {
	db   *sql.DB
	line *line
}

func (p readPool) Begin(ctx context.Context) (_ engine.Snapshot, err error) {
	ctx, done := p.line.watch(ctx)
	defer done()
	// After a restart of the server, each idle connection fails once.
	for range readers + 1 {
		var s snapshot
		if s.conn, err = p.db.Conn(ctx); err != nil {
			break
		}
		if _, err = s.conn.ExecContext(ctx, `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT `+planByIndex); err == nil {
			return s, nil
		}
		s.End()
	}
	return nil, cmp.Or(context.Cause(ctx), err)
}

type snapshot struct{ conn *sql.Conn }

func (s snapshot) Query(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	args, err := values(args)
	if err != nil {
		return nil, err
	}
	return s.conn.QueryContext(ctx, translate(query), args...)
}

func (s snapshot) End() {
	ctx, cancel := context.WithTimeout(context.Background(), endTimeout)
	defer cancel()
	// The pool drops a connection that is still in a transaction.
	_, _ = s.conn.ExecContext(ctx, `ROLLBACK`)
	_ = s.conn.Close()
}
