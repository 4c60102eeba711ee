package smtpcall

import (
	"errors"
	"net/textproto"
	"regexp"
	"slices"
	"strings"

	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/replytext"
)

// Codes alone do not tell a bad account from a bad message, so the words count too.
var (
	accountWords = regexp.MustCompile(`relay\w* (access |is )?(denied|not (permitted|allowed)|prohibited)|` +
		`(unable|not (permitted|allowed)) to relay|rcpthosts|unauthenticated senders|` +
		`authentication (is )?required|(please|must) authenticate|\bcredits\b`)
	planWords    = regexp.MustCompile(`(hourly|daily|monthly|sending) (\w+ )?(limit|quota|allowance)`)
	quotaWords   = regexp.MustCompile(`quota|allowance|\blimits?\b|account (is |has been )?(suspended|locked)`)
	rateWords    = regexp.MustCompile(`\brate(\b|limit)|throttl|slow down|too (fast|quickly)|too many (messages|e?mails|requests)|(concurrent connections|thread) limit`)
	sizeWords    = regexp.MustCompile(`\bsize\b|\blength\b|too (big|large|long)`)
	mailboxWords = regexp.MustCompile(`mailbox|inbox|recipient|storage|user (is )?over`)
	senderWords  = regexp.MustCompile(`sender (address|domain|identity|verif|rejected|unknown|not|is)|` +
		`(bad|invalid|unverified) sender|from (header|address)|verification failed for|\bhelo\b`)
	staleWords = regexp.MustCompile(`timeout|timed out|\bidle\b|(this|one|per) (connection|session)`)

	enhancedCode = regexp.MustCompile(`^#?[245]\.(\d{1,3}\.\d{1,3})\b`)

	// The forms of Exim and SMTP2GO, Postfix and SendGrid, Amazon SES, and Sendmail.
	messageIDs = regexp.MustCompile(`(?i)(?:\bid=|queued as )<?([^\s<>,;()]+)|^ok ([0-9a-f-]{32,})$|^2\.0\.0 (\w+) message accepted`)
)

// Enhanced status codes without their class (RFC 3463, 4954, 7372, 7505).
var (
	badMailbox = []string{"1.1", "1.2", "1.3", "1.6", "1.10", "2.1", "2.2", "2.3"}
	badSender  = []string{"1.7", "1.8", "7.20", "7.21", "7.22", "7.23", "7.24", "7.25", "7.26", "7.27"}
	badLogin   = []string{"7.8", "7.9", "7.11", "7.12"}
)

// reply is an answer other than the one hoped for.
type reply struct {
	code int
	text string
	// status is the enhanced code without its class, such as "1.1", if there is one.
	status string
	// words is the text in lower case, less addresses and links, which could spell anything.
	words string
}

// replyIn returns the server's reply, if err is one and not a break.
func replyIn(err error) (reply, bool) {
	said, ok := errors.AsType[*textproto.Error](err)
	if !ok {
		return reply{}, false
	}
	r := reply{code: said.Code, text: said.Msg, words: replytext.Words(oneLine(said.Msg))}
	if match := enhancedCode.FindStringSubmatch(r.words); match != nil {
		r.status = match[1]
	}
	return r, true
}

func (r reply) outcome(at step) providers.Outcome {
	switch class := r.code / 100; {
	case class == 4:
		return r.temporary()
	case class == 5:
		return r.permanent(at)
	case at != atDot:
		return providers.Unavailable
	case class == 2:
		return providers.Accepted
	default:
		return providers.Unknown
	}
}

func (r reply) temporary() providers.Outcome {
	switch {
	case strings.HasPrefix(r.status, "2."): // one mailbox is full or busy, whatever the words
		return providers.Unavailable
	case r.blamesAccount():
		return providers.AccountError
	case r.status == "4.6": // a routing loop, which another try would feed
		return providers.Unfit
	case rateWords.MatchString(r.words):
		return providers.Throttled
	default:
		return providers.Unavailable
	}
}

// permanent falls back on Unfit: a relay's 5xx binds no other provider, and
// one message must not open the circuit for the rest.
func (r reply) permanent(at step) providers.Outcome {
	switch {
	case at == atLogin:
		return providers.AccountError
	case at == atRecipient && r.blamesRecipient():
		return providers.Rejected
	case r.status == "1.7" && strings.Contains(r.words, "linked"): // Azure, of a domain that was never set up
		return providers.AccountError
	case slices.Contains(badSender, r.status):
		return providers.Unfit
	case r.blamesAccount():
		return providers.AccountError
	case rateWords.MatchString(r.words):
		return providers.Throttled
	case at != atMail && at != atRecipient && at != atData && at != atDot:
		return providers.Unavailable // the server has seen nothing of this message
	case r.blamesQuota():
		return providers.AccountError
	default:
		return providers.Unfit
	}
}

// blamesRecipient is strict, because its verdict is final. Many servers hold
// back their objections to the client or the sender until RCPT.
func (r reply) blamesRecipient() bool {
	switch {
	case senderWords.MatchString(r.words), r.blamesAccount():
		return false
	case slices.Contains(badMailbox, r.status):
		return true
	case slices.Contains(badSender, r.status), strings.HasPrefix(r.status, "6."), strings.HasPrefix(r.status, "7."):
		return false
	default:
		return slices.Contains([]int{501, 553, 556}, r.code) && !r.blamesQuota() && !r.tooManyRecipients()
	}
}

func (r reply) blamesAccount() bool {
	// Microsoft 365 also gives 432, with 4.3.2, when it is busy.
	return r.code == 432 && r.status == "" || slices.Contains([]int{530, 534, 535, 538}, r.code) || // RFC 4954, 6
		slices.Contains(badLogin, r.status) || accountWords.MatchString(r.words)
}

// blamesQuota tells a limit on our account from one on a message or a mailbox.
func (r reply) blamesQuota() bool {
	const noStorage = 552
	switch {
	case sizeWords.MatchString(r.words):
		return false
	case planWords.MatchString(r.words):
		return true
	case r.code == noStorage, slices.Contains([]string{"2.2", "2.3", "3.4", "4.6", "5.3"}, r.status):
		return false
	default:
		return quotaWords.MatchString(r.words) && !mailboxWords.MatchString(r.words)
	}
}

// tooManyRecipients takes 552 for 452, as RFC 5321 asks (4.5.3.1.10).
func (r reply) tooManyRecipients() bool {
	vague := r.status == "" || r.status == "0.0"
	return r.status == "5.3" || strings.Contains(r.words, "too many recipients") || (vague && (r.code == 452 || r.code == 552))
}

// closes reports whether the server is hanging up, or makes no sense.
func (r reply) closes() bool { return r.code == 421 || r.code < 400 }

// isStale reports whether the failure of a pooled connection's first command
// lies with that connection, so that a new one may do better.
func isStale(err error) bool {
	r, answered := replyIn(err)
	const loginLapsed = 530
	return !answered || r.closes() || r.code == loginLapsed || staleWords.MatchString(r.words)
}

// messageID picks the server's id for a message out of its acceptance.
func messageID(text string) string {
	match := messageIDs.FindStringSubmatch(text)
	if match == nil {
		return ""
	}
	return strings.Join(match[1:], "")
}
