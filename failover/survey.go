package failover

import (
	"context"
	"time"

	"github.com/mailover/mailover/deliverylog"
)

// survey takes up the work that the log holds and this process has not seen being
// written: that of the last process at a start, and that of other nodes all along.
func (l *Loop) survey(ctx context.Context) (deliverylog.Survey, error) {
	// A pause that is stored after the read must not be undone by it.
	l.admin.Lock()
	defer l.admin.Unlock()
	survey, err := l.opts.Log.Survey(ctx, time.Now())
	if err != nil {
		return survey, err
	}
	l.backlog.reset(survey.Unfinished, survey.Sending)
	for name, due := range survey.Lanes {
		l.dispatcher.filed(name, due)
	}
	if l.cluster.shared {
		for name, g := range l.guards {
			if state := survey.Providers[name]; state != nil {
				g.Learn(*state, time.Now())
			}
		}
	}
	return survey, nil
}
