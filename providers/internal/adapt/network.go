package adapt

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"unicode"
)

// IsLoopback reports whether host is this machine, so that credentials may go
// to it unencrypted.
func IsLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// Cause says what broke, without the socket addresses and system calls that
// wrap an error.
func Cause(err error) string {
	var (
		dns   *net.DNSError
		errno syscall.Errno
		timed net.Error
		op    *net.OpError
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
	case errors.As(err, &op):
		return op.Err.Error()
	}
	return strings.TrimPrefix(err.Error(), "net/http: ")
}

// OneLine makes a provider's words fit for a log: printable, on one line, and
// cut at limit bytes.
func OneLine(text string, limit int) string {
	blank := func(c rune) bool { return unicode.IsSpace(c) || !unicode.IsGraphic(c) }
	text = strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "\uFFFD"), blank), " ")
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "…"
	}
	return text
}
