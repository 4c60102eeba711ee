package httpcall

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"syscall"

	"github.com/mailover/mailover/providers"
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
	return providers.Reply{Outcome: outcome, Detail: stage + ": " + cause(err)}
}

// cause leaves out the socket addresses and system calls that wrap an error.
func cause(err error) string {
	var (
		dns   *net.DNSError
		errno syscall.Errno
		timed net.Error
	)
	switch {
	case errors.As(err, &dns):
		return "look up " + dns.Name + ": " + dns.Err
	case errors.As(err, &errno):
		return errno.Error()
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, net.ErrClosed):
		return "connection closed"
	case errors.As(err, &timed) && timed.Timeout():
		return "timed out"
	}
	return strings.TrimPrefix(err.Error(), "net/http: ")
}
