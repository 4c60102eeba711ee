package failover

import (
	"errors"
	"sync"
	"time"

	"github.com/mailover/mailover/deliverylog"
)

// doubts remembers what was in commits that reported failure and may yet have taken
// effect, for as long as their messages could be sent.
type doubts struct {
	// uncalled has the attempts whose calls were therefore never made.
	uncalled sync.Map
	// refused has the ids of new messages with no key. Their senders were told to try
	// again, and nothing would tie the second message to the first.
	refused sync.Map
}

// claimID tells an attempt from another that is later stored under the same number.
type claimID struct {
	message   string
	node      deliverylog.NodeID
	startedAt int64
}

func lastClaim(m *deliverylog.Message) claimID {
	a := &m.Attempts[len(m.Attempts)-1]
	return claimID{m.ID, a.Node, a.StartedAt.UnixMilli()}
}

// suspect follows up a commit that reported failure.
func (l *Loop) suspect(err error, changes []*deliverylog.Change) {
	if err == nil {
		return
	}
	if errors.Is(err, deliverylog.ErrInDoubt) {
		for _, c := range changes {
			l.doubts.add(c)
		}
	}
	l.orphans.set(time.Now().Add(storePause))
}

func (d *doubts) add(c *deliverylog.Change) {
	m := c.After
	remember := func(in *sync.Map, key any) {
		in.Store(key, nil)
		time.AfterFunc(time.Until(m.ExpiresAt), func() { in.Delete(key) })
	}
	switch {
	case c.Claim != nil:
		d.add(c.Claim)
	case c.Before != nil && m.Status == deliverylog.Sending && len(m.Attempts) > len(c.Before.Attempts):
		remember(&d.uncalled, lastClaim(m))
	}
	if c.Before == nil && m.IdempotencyKey == "" {
		remember(&d.refused, m.ID)
	}
}

func (d *doubts) wasUncalled(m *deliverylog.Message) bool {
	_, found := d.uncalled.Load(lastClaim(m))
	return found
}

func (d *doubts) wasRefused(m *deliverylog.Message) bool {
	_, found := d.refused.Load(m.ID)
	return found
}
