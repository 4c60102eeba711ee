package deliverylog

import (
	"context"
	"sync"
)

// bell tells the watcher that a transaction has made a webhook due. A nil one is silent.
type bell chan struct{}

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// bells holds the bell of each *Log that is being watched.
var bells sync.Map

func (l *Log) bell() bell {
	found, _ := bells.Load(l)
	b, _ := found.(bell)
	return b
}

// Watch calls added at once, and again whenever new or retried webhooks can be read,
// until ctx ends. One call may stand for many. A log has one watcher at a time.
func (o Outbox) Watch(ctx context.Context, added func()) {
	b := make(bell, 1)
	bells.Store(o.log, b)
	defer bells.Delete(o.log)
	for {
		// The bell rings before the commit, which an empty write waits out. If that
		// fails, the worst that follows is a look that finds nothing.
		_ = o.log.writer.write(ctx, ordinary, 0, func(*tx) {})
		added()
		select {
		case <-b:
		case <-ctx.Done():
			return
		}
	}
}
