package sqlite

import (
	"context"
	"errors"
	"fmt"
)

// Flush moves the write-ahead log into the file and empties it, so that no earlier
// state of a page is left there. Writes wait meanwhile, so it soon gives up on a
// reader that is in the way, and reports whether it got done.
func (d *Database) Flush(ctx context.Context) (done bool, err error) {
	conn, err := d.writer.Conn(ctx)
	if err != nil {
		return false, fmt.Errorf("empty the write-ahead log: %w", err)
	}
	ctx = context.WithoutCancel(ctx) // the connection must get its patience back
	busy, pages := true, 0
	if _, err = conn.ExecContext(ctx, `PRAGMA busy_timeout = 25`); err == nil {
		err = conn.QueryRowContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, &pages, &pages)
	}
	_, reset := conn.ExecContext(ctx, `PRAGMA busy_timeout = `+busyTimeout)
	if err := errors.Join(err, reset, conn.Close()); err != nil {
		return false, fmt.Errorf("empty the write-ahead log: %w", err)
	}
	return !busy, nil
}
