package telemetry

import (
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
