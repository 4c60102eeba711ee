package check

import (
	"context"
	"time"

	"github.com/mailover/mailover/providers"
)

// credentialsWithin bounds a check where the provider's own timeout is longer.
const credentialsWithin = 15 * time.Second

func (p provider) credentials(ctx context.Context) Finding {
	checker, ok := p.sender.(providers.Checker)
	if !ok {
		return found(Warning, p.Name, "its credentials cannot be tested without sending mail").mend("try it with --send-to")
	}
	ctx, cancel := context.WithTimeout(ctx, min(p.Timeout, credentialsWithin))
	defer cancel()
	result := checker.Check(ctx)

	f := Finding{Level: Warning, Subject: p.Name, Detail: result.Detail, Remedy: result.Remedy}
	switch result.Verdict {
	case providers.Working:
		f.Level = OK
	case providers.Broken:
		f.Level = Error
	case providers.Inconclusive:
		f.Detail = "cannot tell: " + f.Detail
	case providers.Restricted:
	}
	return f
}
