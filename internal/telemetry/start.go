package telemetry

import (
	"time"

	"github.com/mailover/mailover/deliverylog"
)

// startTime tells this process's attempts from those that a crash left behind.
type startTime struct{ at time.Time }

// startingNow is as precise as the log's times.
func startingNow() startTime { return startTime{time.Now().Truncate(time.Millisecond)} }

// recovered reports whether an attempt's duration is really that of an outage.
func (s startTime) recovered(a *deliverylog.Attempt) bool { return a.StartedAt.Before(s.at) }
