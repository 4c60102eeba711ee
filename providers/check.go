package providers

import "context"

// Checker is a Sender that can test its credentials without sending mail.
type Checker interface {
	Check(context.Context) Finding
}

// Finding is what a check showed. It holds no secret.
type Finding struct {
	Verdict Verdict
	// Detail says what was found, in the provider's own words where it has any.
	Detail string
	// Remedy says how to mend it, if there is anything to mend.
	Remedy string
}

// Verdict says whether a provider can be relied on. The zero value promises nothing.
type Verdict int

// The verdicts of a check.
const (
	Inconclusive Verdict = iota // the provider answered, but its answer proves nothing
	Working                     // the credentials are good for sending
	Restricted                  // they are good, but some mail will not go, as in a provider's sandbox
	Broken                      // they are refused, or the provider cannot be reached
)
