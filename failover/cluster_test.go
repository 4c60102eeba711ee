package failover

import (
	"fmt"
	"testing"
	"time"

	"github.com/mailover/mailover/deliverylog"
)

func TestJobThatChangesHandsWaitsForItsLastNode(t *testing.T) {
	now := time.Now()
	sit := func(was *seat, index, of int) *seat {
		s := &seat{node: 1, share: deliverylog.Share{Index: index, Of: of}, until: now.Add(lease)}
		s.follow(was, now)
		return s
	}
	jobs := func(s *seat, after time.Duration) (n int) {
		for i := range 60 {
			if s.has(fmt.Sprint(i), now.Add(after)) {
				n++
			}
		}
		return n
	}
	alone := sit(&seat{}, 0, 1)
	first, second := sit(alone, 0, 2), sit(&seat{}, 1, 2)
	half := jobs(first, handOver)
	for name, c := range map[string]struct {
		seat          *seat
		atOnce, later int
	}{
		"the only node":            {alone, 60, 60},
		"one that is joined":       {first, half, half},
		"a newcomer":               {second, 0, 60 - half},
		"a newcomer, a beat later": {sit(second, 1, 2), 0, 60 - half},
		"a newcomer left alone":    {sit(second, 0, 1), 0, 60},
		"an old node left alone":   {sit(&seat{node: 1, share: first.share, until: now}, 0, 1), half, 60},
	} {
		if atOnce, later := jobs(c.seat, 0), jobs(c.seat, handOver); atOnce != c.atOnce || later != c.later {
			t.Errorf("%s has %d jobs and then %d, want %d and %d", name, atOnce, later, c.atOnce, c.later)
		}
	}
}
