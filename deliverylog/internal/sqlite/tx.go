package sqlite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"github.com/mailover/mailover/deliverylog/internal/engine"
)

// Begin takes the write lock at once, so that no later statement waits for it.
func (d *Database) Begin(ctx context.Context) (engine.Tx, error) {
	conn, err := d.writer.Conn(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := conn.ExecContext(context.Background(), "BEGIN IMMEDIATE"); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &tx{conn: conn}, nil
}

// tx heeds no context: SQLite cannot interrupt a wait for the disk, and the driver
// would spend a goroutine on each statement in trying.
type tx struct {
	conn      *sql.Conn
	args      []driver.NamedValue
	committed bool
}

func (t *tx) Run(_ context.Context, statements []engine.Statement) (err error) {
	for i := 0; i < len(statements) && err == nil; i++ {
		if s := &statements[i]; s.Scan != nil {
			err = t.query(s)
		} else {
			err = t.conn.Raw(func(conn any) error { return t.exec(conn.(driver.ExecerContext), s) })
		}
	}
	return err
}

// exec goes straight to the driver, since database/sql copies every argument twice.
func (t *tx) exec(conn driver.ExecerContext, s *engine.Statement) error {
	t.args = t.args[:0]
	for i, arg := range s.Args {
		value, err := engine.Value(arg)
		if err != nil {
			return err
		}
		t.args = append(t.args, driver.NamedValue{Ordinal: i + 1, Value: value})
	}
	result, err := conn.ExecContext(context.Background(), s.Query, t.args)
	if err != nil {
		return err
	}
	rows, err := result.RowsAffected()
	s.Changed = rows > 0
	return err
}

func (t *tx) query(s *engine.Statement) error {
	rows, err := t.conn.QueryContext(context.Background(), s.Query, s.Args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := s.Scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (t *tx) Commit(ctx context.Context, last []engine.Statement, _ bool) error {
	err := t.Run(ctx, last)
	if err == nil {
		_, err = t.conn.ExecContext(context.Background(), "COMMIT")
	}
	t.committed = err == nil
	return err
}

func (t *tx) End() {
	if !t.committed {
		// After some faults SQLite has rolled back already, and says so here.
		_, _ = t.conn.ExecContext(context.Background(), "ROLLBACK")
	}
	_ = t.conn.Close() // returns it to the pool
}

type readPool struct{ db *sql.DB }

func (p readPool) Begin(ctx context.Context) (engine.Snapshot, error) {
	tx, err := p.db.BeginTx(ctx, nil)
	return snapshot{tx}, err
}

type snapshot struct{ tx *sql.Tx }

func (s snapshot) Query(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return s.tx.QueryContext(ctx, query, args...)
}

func (s snapshot) End() { _ = s.tx.Rollback() } // nothing was written
