package failover

import (
	"context"
	"fmt"
	"time"

	"github.com/mailover/mailover/deliverylog"
	"github.com/mailover/mailover/providers"
)

// recover picks up where the last process left off. A call that it had in flight
// may or may not have been taken, so each ends as unknown and follows that policy.
func (l *Loop) recover(ctx context.Context) error {
	if err := l.restore(ctx); err != nil {
		return fmt.Errorf("restore from a backup: %w", err)
	}
	queue := l.opts.Log.Queue()
	for {
		messages, err := queue.Sending(ctx, batchSize)
		if err == nil {
			err = l.changeAll(ctx, messages, l.interrupted)
		}
		if err != nil {
			return fmt.Errorf("recover calls in flight: %w", err)
		}
		if len(messages) == 0 {
			break
		}
		l.opts.Logger.Warn("recovered calls that were in flight at the last stop", "count", len(messages))
	}

	counts, err := queue.CountByClient(ctx)
	if err != nil {
		return err
	}
	l.backlog.reset(counts)
	lanes, err := queue.Lanes(ctx)
	for name, due := range lanes {
		l.dispatcher.filed(name, due)
	}
	return err
}

func (l *Loop) interrupted(m *deliverylog.Message) deliverylog.Step {
	a := m.Attempts[len(m.Attempts)-1]
	end := deliverylog.End{
		Attempt: a.Number, At: time.Now(),
		Result: providers.Result{Reply: providers.Reply{Outcome: providers.Unknown, Detail: errShutdown.Error()}},
	}
	if p := l.policy.Load().providers[a.Provider]; p != nil {
		end.LookupAt = p.nextLookup(end.Result, 0, end.At)
	}
	return end
}
