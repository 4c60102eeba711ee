// Package calltest holds what the tests of the HTTP adapters share: loopback
// servers that record requests and misbehave, and messages to send them.
package calltest

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// Call is a request that a Server received in full.
type Call struct {
	*http.Request
	Body []byte
}

// Server is a provider on the loopback interface.
type Server struct {
	*httptest.Server

	mu    sync.Mutex
	calls []Call
}

// Serve starts a server that reads and records each request, then lets handler
// answer it. The server stops with the test.
func Serve(t testing.TB, handler http.HandlerFunc) *Server {
	s := &Server{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		s.mu.Lock()
		s.calls = append(s.calls, Call{Request: r.Clone(r.Context()), Body: body})
		s.mu.Unlock()
		handler(w, r)
	}))
	t.Cleanup(s.Close)
	return s
}

// Calls returns the requests so far.
func (s *Server) Calls() []Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

// Only returns the server's one request, and fails the test if it had more or none.
func (s *Server) Only(t testing.TB) Call {
	t.Helper()
	calls := s.Calls()
	if len(calls) != 1 {
		t.Fatalf("the provider got %d requests, want 1", len(calls))
	}
	return calls[0]
}

// Reply answers with a status, a body, and headers as names and values in turn.
func Reply(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(headers, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body) // the client may stop reading
	}
}

// Raw answers with exactly these bytes, and closes the connection.
func Raw(reply string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		conn := hijack(w)
		_, _ = io.WriteString(conn, reply)
		_ = conn.Close()
	}
}

// Reset answers with a TCP reset.
func Reset(w http.ResponseWriter, _ *http.Request) {
	conn := hijack(w)
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}

// Hang never answers. It calls arrived, then waits for the client to leave.
func Hang(arrived func()) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) {
		arrived()
		<-r.Context().Done()
	}
}

func hijack(w http.ResponseWriter) net.Conn {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(err) // an HTTP/1 connection can always be hijacked
	}
	return conn
}

// Stopped returns the URL of a server that has stopped.
func Stopped() string {
	s := httptest.NewServer(http.NotFoundHandler())
	s.Close()
	return s.URL
}
