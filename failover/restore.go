package failover

import (
	"context"
	"slices"
	"time"

	"github.com/mailover/mailover/deliverylog"
)

// restore casts doubt on the unfinished mail of a backup, at the first start on one.
// The mark goes last, and no mail is taken or sent before that, so a start that is
// cut short leaves the rest to the next.
func (l *Loop) restore(ctx context.Context) error {
	backup, err := l.opts.Log.Restoration(ctx)
	if err != nil || backup.TakenAt.IsZero() {
		return err
	}
	step := func(m *deliverylog.Message) deliverylog.Step {
		restore := deliverylog.Restore{TakenAt: backup.TakenAt}
		if m.Status == deliverylog.Sending {
			restore.First = l.interrupted(m)
		}
		return restore
	}
	doubted := 0
	for _, status := range []deliverylog.Status{deliverylog.Queued, deliverylog.Sending} {
		for after := ""; ; {
			messages, err := backup.Mail(ctx, status, after, batchSize)
			if err != nil {
				return err
			}
			if len(messages) == 0 {
				break
			}
			after = messages[len(messages)-1].ID
			messages = slices.DeleteFunc(messages, func(m *deliverylog.Message) bool { return !backup.Doubts(m, time.Now()) })
			if err := l.changeAll(ctx, messages, step); err != nil {
				return err
			}
			doubted += len(messages)
		}
	}
	l.opts.Logger.Warn("restored from a backup; its unfinished mail may have gone out since, and follows on_unknown",
		"taken_at", backup.TakenAt, "count", doubted)
	return backup.Finish(ctx)
}
