package httpcall

import (
	"context"
	"errors"
	"net"

	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/replytext"
)

// describe says what a call that got no reply proved, and what broke.
func describe(ctx context.Context, err error, s state) providers.Reply {
	outcome, stage, awaited := providers.Unavailable, "connect", "no connection"
	switch {
	case s.mayHaveLeft():
		outcome, stage, awaited = providers.Unknown, "no reply", "no reply"
	case s.connected:
		stage, awaited = "send request", "request not sent"
	}

	var op *net.OpError
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return providers.Reply{Outcome: outcome, Detail: awaited + " within the timeout"}
	case ctx.Err() != nil:
		return providers.Reply{Outcome: outcome, Detail: awaited + " before the call was canceled"}
	case errors.As(err, &op) && op.Op == "proxyconnect":
		stage = "connect to proxy"
	}
	return providers.Reply{Outcome: outcome, Detail: stage + ": " + replytext.OfError(err)}
}
