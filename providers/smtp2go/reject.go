package smtp2go

import (
	"regexp"

	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/replytext"
)

// A reject has no code, so its words must tell a suppressed recipient from trouble
// with our account.
var (
	rejectWords = map[providers.Cause]*regexp.Regexp{
		providers.CauseAddress:     regexp.MustCompile(`hard.?bounc|(previous|earlier|prior)\w* bounce|bounced|suppress.*\bbounce\b`),
		providers.CauseComplaint:   regexp.MustCompile(`complain|spam report|(reported|marked) .*as spam|suppress.*\bspam\b`),
		providers.CauseUnsubscribe: regexp.MustCompile(`unsubscribed|suppress.*unsubscri|unsubscribe list`),
		providers.CauseQuota:       regexp.MustCompile(`quota|allowance|\blimits?\b`),
		providers.CausePolicy:      regexp.MustCompile(`not (been |yet )?verified|unverified|sender verif|sandbox|suspended|\brate\b`),
	}
	listWords = regexp.MustCompile(`suppress|(block|black|deny) ?list`)
	softWords = regexp.MustCompile(`\bsoft`)
)

// readReject makes a drop of a reject whose words give exactly one cause. Any
// other is told as a bounce by policy, which ends the mail for its recipient and
// lists nobody. As a drop by policy it would fail over, perhaps to someone who
// asked for no more; with a recipient's cause it might silence someone innocent.
func readReject(text string) (providers.EventType, providers.Cause) {
	words := replytext.Words(text)
	var causes []providers.Cause
	for cause, pattern := range rejectWords {
		if pattern.MatchString(words) {
			causes = append(causes, cause)
		}
	}
	if len(causes) != 1 || softWords.MatchString(words) {
		return providers.Bounced, providers.CausePolicy
	}
	if ours := causes[0] == providers.CauseQuota || causes[0] == providers.CausePolicy; ours && listWords.MatchString(words) {
		return providers.Bounced, providers.CausePolicy
	}
	return providers.Dropped, causes[0]
}
