package failover

import (
	"context"
	"time"

	"github.com/mailover/mailover/deliverylog"
)

// expire ends a batch of the queued mail whose time has run out. The dispatcher
// cannot: such mail may stand far behind the head of a blocked lane.
func (l *Loop) expire(ctx context.Context) (time.Time, error) {
	batch, err := l.opts.Log.Queue().Expired(ctx, time.Now(), batchSize)
	if err != nil {
		return time.Time{}, err
	}
	return batch.Next, l.changeAll(ctx, batch.Messages, func(*deliverylog.Message) deliverylog.Step {
		return deliverylog.Stop{Reason: deliverylog.ReasonExpired}
	})
}
