// Package deliverylog is the one store: the queue of unfinished mail and the
// record of every message and attempt.
//
// A write that returns no error is on disk. A message changes only through
// Change.Apply, which refuses an illegal step and derives every status from the
// attempts, and a change is stored only if the message is still as it was read.
// So a late or racing writer cannot undo what another did.
package deliverylog

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/mailover/mailover/deliverylog/internal/sqlite"
)

const readTimeout = 30 * time.Second

// Errors that callers act on.
var (
	ErrNotFound = errors.New("no such message")
	ErrClosed   = errors.New("the delivery log is closed")
)

// Log is an open delivery log. It is safe for concurrent use.
type Log struct {
	db          *sqlite.Database
	writer      *writer
	ids         idSource
	subscribers atomic.Pointer[Subscribers]
	bell        bell
}

// Open opens the log at path, creating or upgrading it as needed. Only one
// process can have it open.
func Open(ctx context.Context, path string) (*Log, error) {
	db, err := sqlite.Open(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("open database %s: %w", path, err)
	}
	var sequence int64
	if err := read(ctx, db.Reader, func(s *snapshot) { sequence = s.lastSequence() }); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &Log{db: db, writer: startWriter(db.Writer, sequence), bell: make(bell, 1)}, nil
}

// InUse reports whether another process has the log at path open. Unlike Open, it
// neither creates nor upgrades one.
func InUse(path string) bool { return sqlite.InUse(path) }

// Close waits for the write in progress, refuses the rest and closes the log.
func (l *Log) Close() error {
	l.writer.stop()
	return l.db.Close()
}

// Check returns an error if the log cannot be written. It costs nothing unless
// a write has failed, and then it tries one.
func (l *Log) Check(ctx context.Context) error {
	if l.writer.healthy() {
		return nil
	}
	return l.writer.write(ctx, urgent, 0, func(t *tx) {
		t.exec(`INSERT INTO health (id, checked_at) VALUES (1, ?)
			ON CONFLICT (id) DO UPDATE SET checked_at = excluded.checked_at`, time.Now().UnixNano())
	})
}
