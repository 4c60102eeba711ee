package telemetry

import (
	"time"

	"github.com/mailover/mailover/deliverylog"
	"github.com/mailover/mailover/failover"
)

// Observers is a failover.Observer that tells several others.
type Observers []failover.Observer

// Changed implements failover.Observer.
func (all Observers) Changed(before, after *deliverylog.Message) {
	for _, o := range all {
		o.Changed(before, after)
	}
}

// RetryRefused implements failover.Observer.
func (all Observers) RetryRefused(provider string) {
	for _, o := range all {
		o.RetryRefused(provider)
	}
}

// startTime tells this process's attempts from those that a crash left behind.
type startTime struct{ at time.Time }

// startingNow is as precise as the log's times.
func startingNow() startTime { return startTime{time.Now().Truncate(time.Millisecond)} }

// recovered reports whether an attempt's duration is really that of an outage.
func (s startTime) recovered(a *deliverylog.Attempt) bool { return a.StartedAt.Before(s.at) }
