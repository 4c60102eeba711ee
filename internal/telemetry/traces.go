package telemetry

import (
	"context"
	"log/slog"
	"net/http"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/mailover/mailover/deliverylog"
	"github.com/mailover/mailover/providers"
)

// Traces makes a server span for each submission, and under it a client span for
// each attempt. It is an api.Tracer and a failover.Observer. All that joins the two
// is stored with the message, so a trace outlasts a backoff and a restart.
type Traces struct {
	provider *sdktrace.TracerProvider
	tracer   trace.Tracer
	logger   *slog.Logger
}

// BeginHTTP implements api.Tracer.
func (t *Traces) BeginHTTP(from deliverylog.Origin, method, route string) (deliverylog.Origin, func(status int)) {
	from, span := t.begin(from, method+" "+route, attribute.String("http.request.method", method), attribute.String("http.route", route))
	return from, func(status int) {
		span.SetAttributes(attribute.Int("http.response.status_code", status))
		if status >= http.StatusInternalServerError {
			fail(span, strconv.Itoa(status))
		}
		span.End()
	}
}

// BeginSMTP implements api.Tracer.
func (t *Traces) BeginSMTP(from deliverylog.Origin) (deliverylog.Origin, func(code int)) {
	from, span := t.begin(from, "SMTP DATA")
	return from, func(code int) {
		span.SetAttributes(attribute.String("mailover.code", strconv.Itoa(code)))
		if code/100 == 4 { // As in HTTP, only what the client cannot mend is an error.
			fail(span, strconv.Itoa(code))
		}
		span.End()
	}
}

// begin returns an origin that names the new span as the parent.
func (t *Traces) begin(from deliverylog.Origin, name string, attrs ...attribute.KeyValue) (deliverylog.Origin, trace.Span) {
	ctx, span := t.tracer.Start(contextOf(from), name, trace.WithSpanKind(trace.SpanKindServer),
		trace.WithAttributes(append(attrs, attribute.String("mailover.request.id", from.RequestID))...))
	headers := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, headers)
	from.TraceParent, from.TraceState = headers["traceparent"], headers["tracestate"]
	return from, span
}

func contextOf(from deliverylog.Origin) context.Context {
	return propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": from.TraceParent, "tracestate": from.TraceState})
}

func fail(span trace.Span, kind string) {
	span.SetAttributes(attribute.String("error.type", kind))
	span.SetStatus(codes.Error, kind)
}

// RetryRefused implements failover.Observer. A refusal has no span.
func (*Traces) RetryRefused(string) {}

// Changed implements failover.Observer.
func (t *Traces) Changed(before, after *deliverylog.Message) {
	if before == nil {
		return
	}
	for i := range before.Attempts {
		if before.Attempts[i].InFlight() && !after.Attempts[i].InFlight() {
			t.attemptEnded(after, &after.Attempts[i])
		}
	}
}

// attemptEnded makes a whole span from the record.
func (t *Traces) attemptEnded(m *deliverylog.Message, a *deliverylog.Attempt) {
	_, span := t.tracer.Start(contextOf(m.Origin), "send "+a.Provider, trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(a.StartedAt))
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(
		attribute.String("mailover.message.id", m.ID), attribute.String("mailover.client", m.Client),
		attribute.String("mailover.attempt.id", a.ID()), attribute.Int("mailover.attempt.number", a.Number),
		attribute.String("mailover.provider", a.Provider), attribute.Int("mailover.recipients", len(a.Recipients)),
		attribute.String("mailover.outcome", a.Outcome.String()), attribute.String("mailover.code", a.Code),
	)
	for _, skip := range a.Skipped {
		span.AddEvent("skipped", trace.WithTimestamp(a.StartedAt),
			trace.WithAttributes(attribute.String("mailover.provider", skip.Provider), attribute.String("mailover.reason", string(skip.Reason))))
	}
	if a.Outcome != providers.Accepted {
		fail(span, a.Outcome.String())
	}
	ended := a.EndedAt
	switch {
	case a.Detail == deliverylog.Interrupted:
		span.SetAttributes(attribute.Bool("mailover.recovered", true))
		ended = a.StartedAt
	case !a.Called():
		span.SetAttributes(attribute.Bool("mailover.called", false))
	}
	span.End(trace.WithTimestamp(ended))
}
