package deliverylog

import "context"

// bell tells the watcher that a commit has made a webhook due.
type bell chan struct{}

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// Watch calls added at once, and again whenever this node has added or retried webhooks,
// until ctx ends. One call may stand for many. A log has one watcher at a time.
func (o Outbox) Watch(ctx context.Context, added func()) {
	for {
		added()
		select {
		case <-o.log.writer.posted:
		case <-ctx.Done():
			return
		}
	}
}
