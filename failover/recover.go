package failover

import (
	"context"
	"slices"
	"time"

	"github.com/mailover/mailover/deliverylog"
	"github.com/mailover/mailover/providers"
)

// recover ends the calls that nobody will finish: those of the last process, of a dead
// node, or of a claim whose commit seemed to fail. One that may have been made ends as
// unknown, and follows that policy.
func (l *Loop) recover(ctx context.Context) (time.Time, error) {
	messages, err := l.opts.Log.Queue().Orphans(ctx, l.cluster.seat.Load().node, l.inHand.has, batchSize)
	if err != nil || len(messages) == 0 {
		return time.Time{}, err
	}
	changes, err := l.planAll(messages, l.interrupted)
	if err != nil {
		return time.Time{}, err
	}
	stored, err := l.commit(ctx, changes...)
	if n := len(slices.DeleteFunc(stored, func(stored bool) bool { return !stored })); n > 0 {
		l.opts.Logger.Warn("recovered calls that were in flight when their process stopped", "count", n)
	}
	return time.Now(), err
}

func (l *Loop) interrupted(m *deliverylog.Message) deliverylog.Step {
	if l.doubts.wasUncalled(m) {
		return notCalled(m, deliverylog.ErrInDoubt)
	}
	a := m.Attempts[len(m.Attempts)-1]
	end := deliverylog.End{
		Attempt: a.Number, At: time.Now(),
		Result: providers.Result{Reply: providers.Reply{Outcome: providers.Unknown, Detail: deliverylog.Interrupted}},
	}
	if p := l.policy.Load().providers[a.Provider]; p != nil {
		end.LookupAt = p.nextLookup(end.Result, 0, end.At)
	}
	return end
}
