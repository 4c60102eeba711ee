package smtpcall

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/replytext"
)

var (
	quotedCode     = regexp.MustCompile(`(?:^|[\s('"\[])([45]\d\d)(?:[\s),:\]-]|$)`)
	recipientWords = regexp.MustCompile(`\brcpt\b|recipient|mailbox|\buser\b`)
)

// Quoted returns what a refusal means that another protocol quotes in a text of its
// own. One with no code counts as permanent. The text does not say which command
// was refused, so it is Rejected only if it speaks of a recipient.
func Quoted(text string) providers.Outcome {
	r := reply{code: 550, text: text, words: replytext.Words(oneLine(text))}
	if class, status, enhanced := strings.Cut(replytext.Code(text), "."); enhanced && class != "2" {
		r.code, _ = strconv.Atoi(class + "50")
		r.status = status
	}
	if match := quotedCode.FindStringSubmatch(r.words); match != nil {
		r.code, _ = strconv.Atoi(match[1])
	}
	if strings.HasPrefix(r.status, "1.") || recipientWords.MatchString(r.words) {
		return r.outcome(atRecipient)
	}
	return r.outcome(atData)
}
