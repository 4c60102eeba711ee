package deliverylog

// Origin ties a message to the request that brought it, for logs and traces. It is
// no part of the message: a replay with another origin is still a replay.
type Origin struct {
	// RequestID names the HTTP request or the SMTP transaction.
	RequestID string
	// TraceParent and TraceState are in the form of W3C Trace Context, or empty.
	TraceParent, TraceState string
}
