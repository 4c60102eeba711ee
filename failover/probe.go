package failover

import (
	"cmp"
	"time"

	"github.com/mailover/mailover/deliverylog"
	"github.com/mailover/mailover/failover/internal/guard"
)

// nextProbe returns the lane with the least-tried head among those whose call would
// be a probe, or nil. Urgency only breaks a tie: a message that has failed before
// may fail through a fault of its own, and would keep the circuit open for all.
func (p *policy) nextProbe(lanes []*lane, now time.Time) (best *lane) {
	if !p.wantsProbe(now) {
		return nil
	}
	for _, ln := range lanes {
		m := ln.due[0]
		better := best == nil || cmp.Or(cmp.Compare(wear(m), wear(best.due[0])), precedence(m, best.due[0])) < 0
		if better && p.wouldProbe(m, now) {
			best = ln
		}
	}
	return best
}

func (p *policy) wantsProbe(now time.Time) bool {
	for _, provider := range p.providers {
		if provider.guard.WantsProbe(now) {
			return true
		}
	}
	return false
}

func (p *policy) wouldProbe(m *deliverylog.Message, now time.Time) bool {
	c := p.choose(m, p.options(m).all, m.DueAt, now, func(g *guard.Guard, ask guard.Ask, now time.Time) (*guard.Permit, guard.Refusal) {
		return nil, g.Check(ask, now)
	})
	return c.option != nil && c.option.guard.WantsProbe(now)
}
