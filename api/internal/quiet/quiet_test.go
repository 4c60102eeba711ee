package quiet

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFloodIsQuietenedForAMinuteAndHidesNoOtherKind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r Refusals
		for range 2 {
			loud := 0
			for range 1000 {
				if r.Level("unauthorized") == slog.LevelInfo {
					loud++
				}
			}
			if other := r.Level("queue_full"); loud != perMinute || other != slog.LevelInfo {
				t.Errorf("%d of the flood were at info, and another kind at %v", loud, other)
			}
			time.Sleep(time.Minute)
		}
	})
}

func TestALineIsDueOnceInEachGapAndHidesNoOtherKind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Seldom
		for range 2 {
			first := s.Due("login", time.Second)
			time.Sleep(time.Second - time.Nanosecond)
			if again, other := s.Due("login", time.Second), s.Due("database", time.Second); !first || again || !other {
				t.Errorf("due at first: %t; within the gap: %t; another kind: %t", first, again, other)
			}
			time.Sleep(time.Nanosecond)
		}
	})
}
