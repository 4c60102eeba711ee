package httpcall

import (
	"strings"

	"github.com/mailover/mailover/providers"
)

// FailedCheck is the finding for a check that did not get the answer it hoped for.
// keyRemedy says how to mend credentials that were refused.
func FailedCheck(reply providers.Reply, keyRemedy string) providers.Finding {
	f := providers.Finding{Verdict: providers.Broken, Detail: strings.TrimSpace(reply.Code + " " + reply.Detail)}
	switch {
	case reply.Code == "":
		f.Remedy = "check url, the network and HTTPS_PROXY"
	case reply.Code == "404" || reply.Code == "405" || reply.Code[0] == '3':
		f.Remedy = "check url"
	case reply.Outcome == providers.AccountError:
		f.Remedy = keyRemedy
	default:
		f.Verdict, f.Remedy = providers.Inconclusive, "check url, and try again later"
	}
	return f
}
