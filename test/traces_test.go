package test

import (
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/mailover/mailover/internal/sandbox"
)

const (
	callersTrace = "0af7651916cd43dd8448eb211c80319c"
	callersSpan  = "b7ad6b7169203331"
	sampled      = "00-" + callersTrace + "-" + callersSpan + "-01"
)

// collector takes OTLP over HTTP.
type collector struct {
	*httptest.Server
	mu    sync.Mutex
	spans []*otlp.Span
	// text is all that it was sent, headers included.
	text string
}

// startCollector answers 200, unless it is given an answer.
func startCollector(t *testing.T, answer http.HandlerFunc) *collector {
	c := &collector{}
	c.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var data otlp.TracesData
		if err := proto.Unmarshal(body, &data); err != nil || r.URL.Path != "/v1/traces" {
			t.Errorf("the collector cannot read %s: %v", r.URL, err)
		}
		c.mu.Lock()
		c.text += fmt.Sprintln(r.Header, string(body))
		for _, resource := range data.GetResourceSpans() {
			for _, scope := range resource.GetScopeSpans() {
				c.spans = append(c.spans, scope.GetSpans()...)
			}
		}
		c.mu.Unlock()
		if answer != nil {
			answer(w, r)
		}
	}))
	t.Cleanup(c.Close)
	return c
}

func (c *collector) received() ([]*otlp.Span, string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.spans), c.text
}

// await returns the spans of a name, once there are n.
func (c *collector) await(t *testing.T, name string, n int) (spans []*otlp.Span) {
	t.Helper()
	eventually(t, "the collector has "+name, func() bool {
		spans, _ = c.received()
		spans = slices.DeleteFunc(spans, func(s *otlp.Span) bool { return s.GetName() != name })
		return len(spans) >= n
	})
	return spans
}

func (g *gateway) traceTo(url string) {
	g.env["OTEL_EXPORTER_OTLP_ENDPOINT"], g.env["OTEL_BSP_SCHEDULE_DELAY"] = url, "20"
}

func attributeOf(span *otlp.Span, name string) string {
	for _, a := range span.GetAttributes() {
		if a.GetKey() == name {
			return a.GetValue().GetStringValue()
		}
	}
	return ""
}

func TestAttemptsJoinTheCallersTraceAfterABackoffAndARestart(t *testing.T) {
	t.Parallel()
	c, g := startCollector(t, nil), newGateway(t, "sendgrid")
	g.traceTo(c.URL)
	g.env["OTEL_SERVICE_NAME"], g.env["OTEL_RESOURCE_ATTRIBUTES"], g.env["OTEL_EXPORTER_OTLP_HEADERS"] = "post-room", "region=north", "x-team=mail"
	g.fault("sendgrid", sandbox.Down)
	g.start()
	g.exchange(http.MethodPost, "/v1/messages", privateJSON, "Traceparent", sampled, "Tracestate", "shop=1", "Idempotency-Key", "k")
	c.await(t, "send sendgrid", 2)
	g.stop()
	g.fault("sendgrid", sandbox.None)
	g.serve()
	m := g.newest()

	server := c.await(t, "POST /v1/messages", 1)[0]
	equal(t, "the submission's kind", server.GetKind(), otlp.Span_SPAN_KIND_SERVER)
	equal(t, "its parent", hex.EncodeToString(server.GetParentSpanId()), callersSpan)
	var last *otlp.Span
	eventually(t, "the collector has the last attempt", func() bool {
		spans := c.await(t, "send sendgrid", 3)
		last = spans[len(spans)-1]
		return attributeOf(last, "mailover.outcome") == "accepted"
	})
	equal(t, "the last attempt", attributeOf(last, "mailover.attempt.id"), fmt.Sprint(m.ID, "-", len(m.Attempts)))
	equal(t, "its start", int64(last.GetStartTimeUnixNano()), m.Attempts[len(m.Attempts)-1].StartedAt.UnixNano())
	for _, span := range c.await(t, "send sendgrid", 3) {
		equal(t, "an attempt's kind", span.GetKind(), otlp.Span_SPAN_KIND_CLIENT)
		equal(t, "its trace", hex.EncodeToString(span.GetTraceId())+" "+span.GetTraceState(), callersTrace+" shop=1")
		equal(t, "its parent", hex.EncodeToString(span.GetParentSpanId()), hex.EncodeToString(server.GetSpanId()))
		equal(t, "it is an error", span.GetStatus().GetCode() == otlp.Status_STATUS_CODE_ERROR, span != last)
	}
	_, text := c.received()
	contains(t, text, "X-Team:[mail]", "north", "post-room")

	_, header, _ := g.exchange(http.MethodPost, "/v1/messages", privateJSON, "Traceparent", strings.Replace(sampled, "0af7", "1111", 1), "Idempotency-Key", "k")
	equal(t, "a repeat in another trace is a replay", header.Get("Idempotent-Replayed"), "true")
}

func TestEveryWayInIsTracedAndNothingLeaks(t *testing.T) {
	t.Parallel()
	var toProvider output
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = r.Write(&toProvider)
		w.WriteHeader(http.StatusAccepted)
	}))
	t.Cleanup(provider.Close)
	c, g := startCollector(t, nil), newGateway(t, "sendgrid")
	g.traceTo(c.URL)
	g.write("mailover.yaml", fmt.Sprintf("%sclients: {admin: {key: %s}}\nproviders: {sendgrid: {api_key: SG.key, url: %q}}\n", takesSMTP, adminKey, provider.URL))
	g.serve()

	g.postEveryWay("Traceparent", "00-"+strings.Repeat("1", 32)+"-"+callersSpan+"-00")
	g.postEveryWay("Traceparent", sampled, "Tracestate", "shop=1")
	must(t, g.sendSMTP(privateMIME, "private-ann@example.com"))
	g.awaitLog("attempt ended", 9)
	transaction := hex.EncodeToString(c.await(t, "SMTP DATA", 1)[0].GetTraceId())
	c.await(t, "send sendgrid", 5)
	g.stop()

	spans, text := c.received()
	var got []string
	for _, span := range spans {
		got = append(got, strings.NewReplacer(callersTrace, "caller", transaction, "own").Replace(hex.EncodeToString(span.GetTraceId()))+" "+span.GetName())
	}
	slices.Sort(got)
	equal(t, "spans", strings.Join(got, ", "), "caller POST /v1/messages, caller POST /v1/messages, caller POST /v1/messages/batch, caller POST /v3/mail/send, "+
		strings.Repeat("caller send sendgrid, ", 4)+"own SMTP DATA, own send sendgrid")
	equal(t, "something private is in a span", strings.Contains(strings.ToLower(text), "private"), false)
	contains(t, toProvider.String(), "private")
	for _, leak := range []string{"traceparent", "tracestate", callersTrace} {
		equal(t, leak+" reached the provider", strings.Contains(strings.ToLower(toProvider.String()), leak), false)
	}
}

func TestAHungCollectorHoldsUpNeitherMailNorAStop(t *testing.T) {
	t.Parallel()
	var hung atomic.Bool
	c := startCollector(t, func(_ http.ResponseWriter, r *http.Request) {
		hung.Store(true)
		<-r.Context().Done()
	})
	g := newGateway(t, "sendgrid")
	g.traceTo(c.URL)
	// With these, to wait for the collector even once would outlast the test's patience.
	g.env["OTEL_EXPORTER_OTLP_TIMEOUT"], g.env["OTEL_BSP_EXPORT_TIMEOUT"] = "600000", "600000"
	g.env["OTEL_BSP_MAX_QUEUE_SIZE"], g.env["OTEL_BSP_MAX_EXPORT_BATCH_SIZE"] = "2", "2"
	g.start()
	g.deliver(mailTo("first"))
	eventually(t, "an export hangs", hung.Load)
	for range 5 {
		equal(t, "status", g.deliver(mailTo("more")).Status, "sent")
	}
	g.stop()
	g.awaitLog("the last spans were not exported", 1)
}

func TestTracesStayOffWhenToldToOrInAnotherProtocol(t *testing.T) {
	t.Parallel()
	for name, value := range map[string]string{"OTEL_SDK_DISABLED": "true", "OTEL_TRACES_SAMPLER": "always_off", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"} {
		c, g := startCollector(t, nil), newGateway(t, "sendgrid")
		g.traceTo(c.URL)
		g.env[name] = value
		g.start()
		g.postEveryWay("Traceparent", sampled)
		g.newest()
		g.stop()
		_, text := c.received()
		equal(t, "sent with "+name, text, "")
		equal(t, "warned with "+name, len(g.linesWith("traces are off")) == 1, value == "grpc")
	}
}
