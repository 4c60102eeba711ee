package httpcall

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/httpcall/calltest"
)

const secret = "SG.very-secret"

var accept = calltest.Reply(http.StatusAccepted, "")

func newClient(t *testing.T) *Client {
	c := NewClient(secret)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func post(ctx context.Context, t *testing.T, url, body string) *http.Request {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		t.Error(err)
	}
	return req
}

func call(t *testing.T, handler http.HandlerFunc) Response {
	return newClient(t).Do(post(t.Context(), t, calltest.Serve(t, handler).URL, "mail"))
}

func wantAccepted(t *testing.T, resp Response) {
	t.Helper()
	if resp.Status != http.StatusAccepted {
		t.Errorf("the call ended in %+v, want 202", resp.Result("").Reply)
	}
}

// second passes the second request to special, and accepts the others.
func second(special http.HandlerFunc) http.HandlerFunc {
	var requests atomic.Int32
	return func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 2 {
			special(w, r)
		} else {
			accept(w, r)
		}
	}
}

// expiring is a context whose deadline passes when it is canceled.
type expiring struct{ context.Context }

func (e expiring) Err() error {
	if e.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}

func TestTimeoutAfterTheRequestLeftIsUnknown(t *testing.T) {
	ctx, expire := context.WithCancel(t.Context())
	defer expire()
	server := calltest.Serve(t, calltest.Hang(expire))
	got := newClient(t).Do(post(expiring{ctx}, t, server.URL, "mail")).Result("")
	calltest.WantReply(t, got.Reply, providers.Reply{Outcome: providers.Unknown, Detail: "no reply within the timeout"})
}

func TestTimeoutDuringTheHandshakeIsUnavailable(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = silent.Close() }()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	got := newClient(t).Do(post(ctx, t, "https://"+silent.Addr().String(), "mail")).Result("")
	calltest.WantReply(t, got.Reply, providers.Reply{Outcome: providers.Unavailable, Detail: "no connection within the timeout"})
}

func TestTimeoutWhileTheServerIsNotReadingIsUnavailable(t *testing.T) {
	ctx, expire := context.WithCancel(t.Context())
	defer expire()
	done := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		expire()
		<-done
	}))
	defer server.Close()
	defer close(done)
	got := newClient(t).Do(post(expiring{ctx}, t, server.URL, strings.Repeat("x", 32<<20))).Result("")
	calltest.WantReply(t, got.Reply, providers.Reply{Outcome: providers.Unavailable, Detail: "request not sent within the timeout"})
}

func TestUntrustedCertificateIsUnavailable(t *testing.T) {
	server := httptest.NewUnstartedServer(accept)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	got := newClient(t).Do(post(t.Context(), t, server.URL, "mail")).Result("")
	calltest.WantReply(t, got.Reply, providers.Reply{Outcome: providers.Unavailable, Detail: "certificate"})
}

func TestFailedLookUpIsUnavailableAndNamesTheHost(t *testing.T) {
	c := newClient(t)
	c.transport.Proxy = nil
	c.transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
		return nil, &net.OpError{Op: "dial", Err: &net.DNSError{Name: "provider.invalid", Err: "no such host"}}
	}
	got := c.Do(post(t.Context(), t, "https://provider.invalid", "mail")).Result("")
	calltest.WantReply(t, got.Reply, providers.Reply{Outcome: providers.Unavailable, Detail: "connect: look up provider.invalid: no such host"})
}

func TestCallsGoThroughTheConfiguredProxy(t *testing.T) {
	proxy := calltest.Serve(t, calltest.Reply(http.StatusForbidden, ""))
	for name, value := range map[string]string{"HTTPS_PROXY": proxy.URL, "https_proxy": proxy.URL, "NO_PROXY": "", "no_proxy": ""} {
		t.Setenv(name, value)
	}
	got := newClient(t).Do(post(t.Context(), t, "https://provider.invalid", "mail")).Result("")
	// The proxy's refusal is not the provider's.
	calltest.WantReply(t, got.Reply, providers.Reply{Outcome: providers.Unavailable, Detail: "the proxy answered 403 Forbidden"})
	if tunnel := proxy.Only(t); tunnel.Method != http.MethodConnect || tunnel.Host != "provider.invalid:443" {
		t.Errorf("the proxy got %s %s", tunnel.Method, tunnel.Host)
	}
}

func TestWholeRequestIsNeverRepeatedOnAReusedConnection(t *testing.T) {
	for _, header := range []string{"X-Plain", "Idempotency-Key", "X-Idempotency-Key"} {
		t.Run(header, func(t *testing.T) {
			server, c := calltest.Serve(t, second(calltest.Raw(""))), newClient(t)
			wantAccepted(t, c.Do(post(t.Context(), t, server.URL, "first")))
			req := post(t.Context(), t, server.URL, "second")
			req.Header.Set(header, "k")
			calltest.WantReply(t, c.Do(req).Result("").Reply, providers.Reply{Outcome: providers.Unknown, Detail: "no reply: connection closed"})
			if n := len(server.Calls()); n != 2 {
				t.Errorf("the server got %d requests, want 2", n)
			}
		})
	}
}

// lateConn closes just after net/http has taken it from the pool.
type lateConn struct {
	net.Conn
	stale *atomic.Bool
}

// SetReadDeadline is the client's first touch of a connection from the pool.
func (c lateConn) SetReadDeadline(t time.Time) error {
	if c.stale.CompareAndSwap(true, false) {
		_ = c.Close()
	}
	return c.Conn.SetReadDeadline(t)
}

func TestConnectionClosedAsItLeavesThePoolCostsNothing(t *testing.T) {
	server, c := calltest.Serve(t, accept), newClient(t)
	var stale atomic.Bool
	dial := c.transport.DialContext
	c.transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		return lateConn{conn, &stale}, err
	}
	wantAccepted(t, c.Do(post(t.Context(), t, server.URL, "first")))

	stale.Store(true)
	req := post(t.Context(), t, server.URL, "second")
	req.Header.Set("Idempotency-Key", "k") // so that net/http cannot rewind it by itself
	wantAccepted(t, c.Do(req))
	if calls := server.Calls(); len(calls) != 2 || string(calls[1].Body) != "second" || calls[0].RemoteAddr == calls[1].RemoteAddr {
		t.Errorf("the server got %v, want the second request once, on a new connection", calls)
	}
}

func TestReusedConnectionThatBreaksMidRequestCostsNothing(t *testing.T) {
	var requests, whole atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 2 {
			calltest.Reset(w, r)
		} else if n, _ := io.Copy(io.Discard, r.Body); n == r.ContentLength {
			whole.Add(1)
			accept(w, r)
		}
	}))
	defer server.Close()
	c := newClient(t)
	wantAccepted(t, c.Do(post(t.Context(), t, server.URL, "first")))
	wantAccepted(t, c.Do(post(t.Context(), t, server.URL, strings.Repeat("x", 32<<20))))
	if whole.Load() != 2 {
		t.Errorf("the server got %d whole requests, want 2", whole.Load())
	}
}

func TestStatusIsTheVerdictThoughTheBodyFails(t *testing.T) {
	t.Run("cut", func(t *testing.T) {
		wantAccepted(t, call(t, calltest.Raw("HTTP/1.1 202 Accepted\r\nContent-Length: 99\r\n\r\n{")))
	})
	t.Run("endless", func(t *testing.T) {
		resp := call(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusAccepted)
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 64<<10))
			}
		})
		wantAccepted(t, resp)
		if len(resp.Body) != maxReplyBytes {
			t.Errorf("read %d bytes, want %d", len(resp.Body), maxReplyBytes)
		}
	})
}

func TestReplyThatIsNotHTTPIsUnknown(t *testing.T) {
	got := call(t, calltest.Raw("220 "+secret+"\r\n\r\n")).Result("")
	calltest.WantReply(t, got.Reply, providers.Reply{Outcome: providers.Unknown, Detail: "malformed HTTP status code \"[secret]\""})
}

func TestConnectionsOfSimultaneousCallsAreKept(t *testing.T) {
	const calls = 100
	var arrived sync.WaitGroup
	server, c := calltest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		arrived.Done()
		arrived.Wait()
		accept(w, r)
	}), newClient(t)
	for range 2 {
		arrived.Add(calls)
		var wg sync.WaitGroup
		for range calls {
			wg.Go(func() { wantAccepted(t, c.Do(post(t.Context(), t, server.URL, "mail"))) })
		}
		wg.Wait()
	}
	connections := make(map[string]bool)
	for _, call := range server.Calls() {
		connections[call.RemoteAddr] = true
	}
	// A loaded machine makes net/http drop the odd connection.
	if len(connections) > calls*3/2 {
		t.Errorf("two waves of %d calls used %d connections", calls, len(connections))
	}
}

func TestCloseDropsIdleConnectionsAndDisturbsNoCall(t *testing.T) {
	c := newClient(t)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = c.Close()
		accept(w, r)
	}))
	closed := make(chan struct{}, 2)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			closed <- struct{}{}
		}
	}
	server.Start()
	defer server.Close()
	for range 2 {
		wantAccepted(t, c.Do(post(t.Context(), t, server.URL, "mail")))
		select {
		case <-closed:
		case <-time.After(idleTimeout / 2):
			t.Fatal("the connection was kept")
		}
	}
}
