package smtpcall

import (
	"context"
	"errors"
	"strconv"

	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/replytext"
)

const maxDetailBytes = 4000

// step is a point in the dialogue, under the name that the log gives it.
type step string

const (
	atConnect   step = "connect"
	atTLS       step = "TLS"
	atGreeting  step = "greeting"
	atHello     step = "EHLO"
	atLogin     step = "AUTH"
	atMail      step = "MAIL"
	atRecipient step = "RCPT"
	atData      step = "DATA"
	atDot       step = "no reply to the message"
)

// judge says what an error at a step proved.
func judge(ctx context.Context, at step, err error) providers.Reply {
	if r, answered := replyIn(err); answered {
		return providers.Reply{Outcome: r.outcome(at), Code: strconv.Itoa(r.code), Detail: oneLine(r.text)}
	}
	outcome := providers.Unavailable
	switch {
	case at == atDot:
		// The server may have queued the message (RFC 5321, 4.5.3.2.6).
		outcome = providers.Unknown
	case errors.Is(err, errNoLogin):
		outcome = providers.AccountError
	}
	return providers.Reply{Outcome: outcome, Detail: oneLine(string(at) + ": " + whatBroke(ctx, err))}
}

func whatBroke(ctx context.Context, err error) string {
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return "timed out"
	case ctx.Err() != nil:
		return "canceled"
	}
	return replytext.OfError(err)
}

func oneLine(text string) string { return replytext.OneLine(text, maxDetailBytes) }
