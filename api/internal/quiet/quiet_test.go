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
