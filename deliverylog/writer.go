package deliverylog

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mailover/mailover/deliverylog/internal/sqlite"
)

// A commit is bounded so that no write waits long behind others.
const (
	maxBatchWrites = 256
	maxBatchBytes  = 4 << 20
)

// precedence says which writes go first. Verdicts go before new mail, because
// an unwritten verdict is what a crash turns into a duplicate.
type precedence int

const (
	urgent precedence = iota
	ordinary
	background // long jobs, a batch at a time
)

// writer is the only goroutine that writes. It commits whatever is waiting as
// one transaction, so the cost of reaching the disk is shared when there is a
// crowd and nobody waits for a timer when there is not.
type writer struct {
	db *sql.DB
	// The channels have no buffer: a write is either still its caller's to
	// withdraw, or certain to be answered.
	waiting [3]chan *write
	failing atomic.Bool
	// deleted is set while the write-ahead log may hold mail that was deleted.
	deleted atomic.Bool
	sweptAt time.Time
	// sequence is the last place that was given out in the feed of attempts.
	sequence int64

	stopping chan struct{}
	stop     func()
}

type write struct {
	// do may run twice, and must then start over.
	do    func(*tx)
	bytes int
	done  chan error
}

func startWriter(db *sql.DB, sequence int64) *writer {
	w := &writer{db: db, sequence: sequence, waiting: [3]chan *write{make(chan *write), make(chan *write), make(chan *write)}, stopping: make(chan struct{})}
	var running sync.WaitGroup
	running.Go(w.run)
	w.stop = sync.OnceFunc(func() {
		close(w.stopping)
		running.Wait()
	})
	return w
}

// write returns once do's work is on disk. ctx ends only the wait for a turn:
// after that the caller must learn the result, or it could not know what was stored.
func (w *writer) write(ctx context.Context, p precedence, bytes int, do func(*tx)) error {
	op := &write{do: do, bytes: bytes, done: make(chan error, 1)}
	select {
	case w.waiting[p] <- op:
		return <-op.done
	case <-w.stopping:
		return ErrClosed
	case <-ctx.Done():
		return fmt.Errorf("wait to write: %w", context.Cause(ctx))
	}
}

func (w *writer) healthy() bool { return !w.failing.Load() }

func (w *writer) run() {
	for {
		select {
		case op := <-w.waiting[urgent]:
			w.commit(w.gather(op))
		case op := <-w.waiting[ordinary]:
			w.commit(w.gather(op))
		case op := <-w.waiting[background]:
			w.commit(w.gather(op))
		case <-w.stopping:
			return
		}
	}
}

func (w *writer) gather(first *write) []*write {
	batch, bytes := []*write{first}, first.bytes
	for _, waiting := range w.waiting {
		for more := true; more && len(batch) < maxBatchWrites && bytes < maxBatchBytes; {
			select {
			case op := <-waiting:
				batch, bytes = append(batch, op), bytes+op.bytes
			default:
				more = false
			}
		}
	}
	return batch
}

func (w *writer) commit(batch []*write) {
	changed, err := w.transact(batch)
	if err != nil && len(batch) > 1 {
		// One write's fault must not become the others'.
		for i := range batch {
			w.commit(batch[i : i+1])
		}
		return
	}
	// A commit that changed nothing never reached the disk, and proves nothing.
	if err != nil || changed {
		w.failing.Store(err != nil)
	}
	for _, op := range batch {
		op.done <- err
	}
}

func (w *writer) transact(batch []*write) (changed bool, err error) {
	// No caller's context may interrupt a transaction that others share.
	conn, err := w.db.Conn(context.Background())
	if err != nil {
		return false, fmt.Errorf("write to the database: %w", err)
	}
	defer func() { _ = conn.Close() }() // returns it to the pool

	t := &tx{conn: conn, totals: newTotals(), sequence: &w.sequence}
	t.control(sqlite.Begin)
	for _, op := range batch {
		op.do(t)
	}
	now := time.Now()
	t.saveTotals(now)
	if len(t.totals.attempts) > 0 && now.Sub(w.sweptAt) >= sweepEvery {
		t.sweepTotals(now)
		w.sweptAt = now
	}
	if t.control("COMMIT"); t.err != nil {
		// After some faults SQLite has rolled back already, and says so here.
		_, _ = conn.ExecContext(context.Background(), "ROLLBACK")
		return false, fmt.Errorf("write to the database: %w", t.err)
	}
	if t.deleted {
		w.deleted.Store(true)
	}
	return t.changed, nil
}

// tx is a write transaction. Its first error sticks and voids what follows, so
// that a run of statements needs one check.
type tx struct {
	conn     *sql.Conn
	totals   totals
	sequence *int64
	changed  bool
	deleted  bool // mail, or a part of it
	err      error
}

// control runs a statement that steers the transaction.
func (t *tx) control(statement string) {
	if t.err == nil {
		_, t.err = t.conn.ExecContext(context.Background(), statement)
	}
}

// scan reads the one value that a query selects.
func (t *tx) scan(into any, query string, args ...any) {
	if t.err == nil {
		t.err = t.conn.QueryRowContext(context.Background(), query, args...).Scan(into)
	}
}

// exec reports whether the statement changed a row.
func (t *tx) exec(query string, args ...any) bool {
	if t.err != nil {
		return false
	}
	result, err := t.conn.ExecContext(context.Background(), query, args...)
	if err != nil {
		t.err = err
		return false
	}
	var rows int64
	rows, t.err = result.RowsAffected()
	t.changed = t.changed || rows > 0
	return rows > 0
}
