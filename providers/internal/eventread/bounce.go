package eventread

import (
	"regexp"
	"slices"
	"strings"

	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/replytext"
)

var (
	fullWords = regexp.MustCompile(`quota|(box|folder|account|disk) (is )?full|out of storage|storage (allocation|space|limit)|insufficient .*(storage|space)`)
	// noMailbox outweighs 552, which means no room but is how Yahoo says this.
	noMailbox   = regexp.MustCompile(`(mailbox|user|recipient) (not found|unknown|does not exist)|(no such|unknown) (mailbox|user|recipient)`)
	policyWords = regexp.MustCompile(`spam|\bblock|(black|deny|gr[ae]y) ?list|\b(rbl|dnsbl|spf|dkim|dmarc|rate)\b|polic(y|ies)|reputation|` +
		`unsolicited|virus|banned|\bcontent\b|\bsender\b|relaying|relay (access|denied|not)|(to|not) relay|authenticat|too (big|large|many)|\bsize\b|try again later|temporar`)
)

// mayBeAddress has the enhanced codes that servers give for a dead address: those
// that mean it (RFC 3463, RFC 7505), and the vague ones.
var mayBeAddress = []string{
	"5.1.1", "5.1.2", "5.1.3", "5.1.6", "5.1.10", "5.2.1",
	"5.0.0", "5.1.0", "5.2.0", "5.3.0", "5.4.1", "5.4.4", "5.4.310", "5.5.0",
}

// BounceCause says why mail bounced, given whether the provider calls the bounce
// hard, and the receiving server's code and reply. Providers call most refusals
// hard, and CauseAddress silences an address for good, so it is given only when
// nothing in the reply speaks against it.
func BounceCause(hard bool, code, reply string) providers.Cause {
	words := replytext.Words(reply)
	codes := append(replytext.Codes(code), replytext.Codes(reply)...)
	full := func(c string) bool { return strings.HasSuffix(c, ".2.2") }
	innocent := func(c string) bool {
		return strings.HasPrefix(c, "4") || c == "552" && !noMailbox.MatchString(words) || strings.HasPrefix(c, "5.") && !slices.Contains(mayBeAddress, c)
	}
	switch {
	case slices.ContainsFunc(codes, full), fullWords.MatchString(words):
		return providers.CauseQuota
	case !hard, slices.ContainsFunc(codes, innocent), policyWords.MatchString(words):
		return providers.CausePolicy
	default:
		return providers.CauseAddress
	}
}
