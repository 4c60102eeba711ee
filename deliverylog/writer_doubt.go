package deliverylog

import (
	"context"
	"time"
)

// mark has a transaction leave a sign of itself.
func (w *writer) mark(t *tx) int64 {
	w.marked = max(w.marked+1, time.Now().UnixNano())
	t.exec(`INSERT INTO commits (writer, mark) VALUES (?, ?) ON CONFLICT (writer) DO UPDATE SET mark = excluded.mark`, w.id, w.marked)
	return w.marked
}

// lastMark returns the mark of the last commit that took effect. It reads under the
// write lock, which the transaction in doubt holds for as long as it might yet commit.
func (w *writer) lastMark(ctx context.Context) (mark int64, known bool) {
	for giveUp := time.Now().Add(doubtFor); time.Now().Before(giveUp); time.Sleep(doubtPause) {
		to, err := w.db.Begin(ctx)
		if err != nil {
			continue
		}
		t := &tx{}
		t.scan(&mark, `SELECT mark FROM commits WHERE writer = ?`, w.id)
		err = to.Run(ctx, t.statements)
		if to.End(); err == nil {
			return mark, true
		}
	}
	return 0, false
}
