package deliverylog

import "context"

// bell tells the watcher that a transaction has made a webhook due.
type bell chan struct{}

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// Watch calls added at once, and again whenever new or retried webhooks can be read,
// until ctx ends. One call may stand for many. A log has one watcher at a time.
func (o Outbox) Watch(ctx context.Context, added func()) {
	for {
		// The bell rings before the commit, which an empty write waits out. If that
		// fails, the worst that follows is a look that finds nothing.
		_ = o.log.writer.write(ctx, ordinary, 0, func(*tx) {})
		added()
		select {
		case <-o.log.bell:
		case <-ctx.Done():
			return
		}
	}
}
