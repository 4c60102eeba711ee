package wire

import "time"

// Event is something that a provider reported about one recipient.
type Event struct {
	Type      string    `json:"type" enum:"processed,dropped,deferred,delivered,bounced,opened,clicked,unsubscribed,complained"`
	Recipient string    `json:"recipient"`
	Provider  string    `json:"provider"`
	Attempt   int       `json:"attempt" doc:"The number of the attempt that it is about."`
	At        time.Time `json:"at" doc:"By the provider's clock."`
	Cause     string    `json:"cause,omitempty" enum:"address,complaint,unsubscribe,quota,policy" doc:"Why the mail bounced or was dropped."`
	Code      string    `json:"code,omitempty" doc:"The receiving server's or the provider's own."`
	Detail    string    `json:"detail,omitempty" doc:"The receiving server's or the provider's own."`
}

// EventReceipt is the reply to POST /v1/events/{provider}. A handshake gets the
// reply that its provider expects instead.
type EventReceipt struct {
	Received int `json:"received" required:"false" doc:"The events of a known type in the request, whoever's mail they are about."`
}
