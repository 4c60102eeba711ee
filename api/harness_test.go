package api

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"

	"github.com/mailover/mailover/config"
	"github.com/mailover/mailover/deliverylog"
	"github.com/mailover/mailover/failover"
	"github.com/mailover/mailover/internal/sandbox"
	"github.com/mailover/mailover/internal/wire"
	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/sendgrid"
	"github.com/mailover/mailover/providers/smtp2go"
)

// The keys of the usual clients.
const (
	shop    = "shop-key-0123456789"
	news    = "news-key-0123456789"
	reader  = "read-key-0123456789"
	support = "both-key-0123456789"
	admin   = "root-key-0123456789"
)

const (
	messages = "/v1/messages"
	keyed    = "Idempotency-Key: order-42"
	waiting  = "Prefer: wait=30"
	later    = `"send_at": "2900-01-01T00:00:00Z"`
)

// mail returns a sound message with more fields.
func mail(fields ...string) string { return mailTo("ann@example.com", fields...) }

func mailTo(to string, fields ...string) string {
	basics := []string{`"from": "Shop <shop@example.com>"`, `"to": "` + to + `"`, `"subject": "Hello"`, `"text": "Dear Ann"`}
	return "{" + strings.Join(append(basics, fields...), ", ") + "}"
}

// settings are the parts of the configuration that tests vary.
type settings struct{ top, shop string }

// gateway is a server on a real socket, with the real log, loop and adapters.
type gateway struct {
	t       *testing.T
	dir     string
	url     string
	sandbox *sandbox.Sandbox
	server  *Server
	loop    *failover.Loop
	log     *deliverylog.Log
	client  *http.Client
	// stopServer returns once Serve has. stop also ends the loop and closes the log.
	stopServer, stop func()
}

func start(t *testing.T, s settings, tune ...func(*Options)) *gateway {
	t.Helper()
	t.Parallel()
	box, err := sandbox.StartOnly("sendgrid", "smtp2go")
	check(t, err)
	t.Cleanup(func() { _ = box.Close() })
	g := &gateway{t: t, dir: t.TempDir(), sandbox: box, client: &http.Client{Transport: &http.Transport{}}}
	g.run(s, tune...)
	return g
}

func (g *gateway) run(s settings, tune ...func(*Options)) {
	t, logger := g.t, slog.New(slog.DiscardHandler)
	log, err := deliverylog.Open(t.Context(), filepath.Join(g.dir, "log.db"))
	check(t, err)
	loop, err := failover.New(t.Context(), failover.Options{Log: log, Config: g.config(s), Logger: logger, NewSender: newSender})
	check(t, err)
	opts := Options{Loop: loop, Log: log, Logger: logger, Version: "1.2.3", Sandbox: g.sandbox.Handler()}
	for _, f := range tune {
		f(&opts)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	g.log, g.loop, g.server, g.url = log, loop, New(opts), "http://"+listener.Addr().String()

	stopLoop := background(t, loop.Run)
	stopServer := background(t, func(ctx context.Context) error { return g.server.Serve(ctx, listener) })
	g.stopServer, g.stop = stopServer, sync.OnceFunc(func() {
		g.client.CloseIdleConnections()
		stopServer()
		stopLoop()
		_ = log.Close()
	})
	t.Cleanup(g.stop)
}

func background(t *testing.T, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- run(ctx) }()
	return sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
}

func newSender(p config.Provider) (providers.Sender, error) {
	if p.Type == "sendgrid" {
		return sendgrid.New(p.Settings)
	}
	return smtp2go.New(p.Settings)
}

func (g *gateway) config(s settings) *config.Config {
	text := fmt.Sprintf(`clients:
  shop: {key: %s%s}
  news: {key: %s, defaults: {urgency: low, on_unknown: hold}}
  reader: {key: %s, scopes: [read]}
  support: {key: %s, scopes: [send, read]}
  admin: {key: %s, scopes: [admin]}
priority: [sendgrid, smtp2go]
shutdown_timeout: 2s
%s
%s`, shop, s.shop, news, reader, support, admin, s.top, g.sandbox.ProvidersYAML())
	path := filepath.Join(g.dir, "mailover.yaml")
	check(g.t, os.WriteFile(path, []byte(text), 0o600))
	cfg, err := config.Load(path, func(string) (string, bool) { return "", false })
	check(g.t, err)
	return cfg
}

func (g *gateway) reload(s settings) { check(g.t, g.loop.Reload(g.t.Context(), g.config(s))) }

func (g *gateway) breakPrimary(f sandbox.Fault) {
	check(g.t, g.sandbox.StandIn("sendgrid").SetFault(f, 0))
}

type reply struct {
	t      *testing.T
	status int
	header http.Header
	body   []byte
}

func (g *gateway) get(key, path string) reply {
	g.t.Helper()
	return g.do(http.MethodGet, key, path, nil)
}

func (g *gateway) post(key, path, body string, headers ...string) reply {
	g.t.Helper()
	return g.do(http.MethodPost, key, path, strings.NewReader(body), headers...)
}

// submit returns the record of a message that must be taken.
func (g *gateway) submit(key, body string, headers ...string) wire.Message {
	g.t.Helper()
	status := http.StatusAccepted
	if slices.Contains(headers, waiting) {
		status = http.StatusOK
	}
	return decode[wire.Message](g.post(key, messages, body, headers...), status)
}

// do also holds every reply to the OpenAPI document. Any goroutine may call it.
func (g *gateway) do(method, key, path string, body io.Reader, headers ...string) reply {
	g.t.Helper()
	req, _ := http.NewRequestWithContext(g.t.Context(), method, g.url+path, body)
	if key != "" {
		req.Header.Set("Authorization", "Bearer "+key)
	}
	for _, h := range headers {
		name, value, _ := strings.Cut(h, ": ")
		req.Header.Add(name, value)
	}
	resp, err := g.client.Do(req)
	if err != nil {
		g.t.Errorf("%s %s: %v", method, path, err)
		return reply{t: g.t}
	}
	defer resp.Body.Close()
	r := readReply(g.t, resp)
	if route, params, err := documented().FindRoute(req); err == nil {
		err = openapi3filter.ValidateResponse(g.t.Context(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: &openapi3filter.RequestValidationInput{Request: req, PathParams: params, Route: route},
			Status:                 r.status, Header: r.header, Body: io.NopCloser(bytes.NewReader(r.body)),
		})
		if err != nil {
			g.t.Errorf("%s %s: the reply breaks the OpenAPI document: %v", method, path, err)
		}
	}
	return r
}

func readReply(t *testing.T, resp *http.Response) reply {
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Errorf("read the reply: %v", err)
	}
	return reply{t, resp.StatusCode, resp.Header, body}
}

// documented routes by the served document, which must be valid.
var documented = sync.OnceValue(func() routers.Router {
	w := httptest.NewRecorder()
	New(Options{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, openAPIPath, nil))
	document, err := openapi3.NewLoader().LoadFromData(w.Body.Bytes())
	if err != nil {
		panic(err)
	}
	router, err := legacy.NewRouter(document) // validates it
	if err != nil {
		panic(err)
	}
	return router
})

func decode[T any](r reply, status int) (v T) {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("status %d, want %d: %.1000s", r.status, status, r.body)
	}
	check(r.t, json.Unmarshal(r.body, &v))
	return v
}

// refused checks that the reply is this problem, with faults at just these locations.
func (r reply) refused(status int, code string, locations ...string) wire.Problem {
	r.t.Helper()
	p := decode[wire.Problem](r, status)
	if p.Code != code || p.Status != status || p.Detail == "" || r.header.Get("Content-Type") != wire.ProblemType {
		r.t.Errorf("got %s as %s, want the problem %s", r.body, r.header.Get("Content-Type"), code)
	}
	temporary := status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable
	if after := r.header.Get("Retry-After"); temporary != (after != "") || temporary && after != fmt.Sprint(p.RetryAfter) {
		r.t.Errorf("status %d has Retry-After %q", status, after)
	}
	got := showEach(p.Errors, func(f wire.Fault) string { return f.Location })
	equal(r.t, "faulty locations", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(locations)))
	return p
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if g, w := fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want); g != w {
		t.Errorf("%s: got %s, want %s", what, g, w)
	}
}

func until(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
