// Package origin names requests, and carries the name and the caller's trace from
// a way in to the intake. What a caller sends is kept only if it is short and
// plain, since it goes into the log, the database and replies.
package origin

import (
	"context"
	"crypto/rand"
	"net/http"
	"regexp"
	"strings"

	"github.com/mailover/mailover/deliverylog"
	"github.com/mailover/mailover/internal/wire"
)

const (
	maxIDBytes = 128
	// maxTraceBytes is what must be passed on of a tracestate (W3C Trace Context, 3.3.1.5).
	maxTraceBytes = 512
)

var (
	// plainID fits the ids of the usual proxies, and no mail address.
	plainID = regexp.MustCompile(`^[\w.:;=+/|-]+$`)
	// traceParent lets a later version add fields (W3C Trace Context, 3.2.4).
	traceParent = regexp.MustCompile(`^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}(-[!-~]*)?$`)
	printable   = regexp.MustCompile(`^[\t -~]+$`)
)

// New returns the origin of a request that says nothing of itself.
func New() deliverylog.Origin {
	return deliverylog.Origin{RequestID: "req_" + strings.ToLower(rand.Text())}
}

// Read returns the origin of an HTTP request. A header that is not fit to keep
// counts as absent: it is no reason to refuse mail.
func Read(h http.Header) deliverylog.Origin {
	o := deliverylog.Origin{RequestID: kept(h.Get(wire.HeaderRequestID), plainID, maxIDBytes)}
	if o.RequestID == "" {
		o = New()
	}
	if o.TraceParent = kept(h.Get("Traceparent"), traceParent, maxTraceBytes); o.TraceParent != "" {
		o.TraceState = kept(strings.Join(h.Values("Tracestate"), ","), printable, maxTraceBytes)
	}
	return o
}

func kept(text string, form *regexp.Regexp, maxBytes int) string {
	if len(text) > maxBytes || !form.MatchString(text) {
		return ""
	}
	return text
}

type key struct{}

// With returns a context that carries o.
func With(ctx context.Context, o deliverylog.Origin) context.Context {
	return context.WithValue(ctx, key{}, o)
}

// Of returns what ctx carries, or the zero Origin.
func Of(ctx context.Context) deliverylog.Origin {
	o, _ := ctx.Value(key{}).(deliverylog.Origin)
	return o
}
