package dbtest

import (
	"bytes"
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
)

// Relay stands between a node and PostgreSQL, and fails on demand.
type Relay struct {
	// URL leads to the database by way of the relay.
	URL string
	// LoseCommit loses the reply to the next commit, and its connection. With StayAway,
	// the database is then away too.
	LoseCommit, StayAway atomic.Bool
	// LoseCommitOf sets LoseCommit when this text is next sent to the database.
	LoseCommitOf atomic.Pointer[string]
	// Silent drops all that is sent to the database, and closes nothing.
	Silent atomic.Bool

	mu    sync.Mutex
	away  bool
	conns []net.Conn
}

// NewRelay starts a relay that lasts as long as the test.
func NewRelay(t testing.TB, database string) *Relay {
	t.Helper()
	u, err := url.Parse(database)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server, query := u.Host, u.Query()
	query.Set("sslmode", "disable") // it must read the replies
	u.Host, u.RawQuery = listener.Addr().String(), query.Encode()
	r := &Relay{URL: u.String()}
	var running sync.WaitGroup
	running.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			running.Go(func() { r.carry(client, server) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		r.SetAway(true)
		running.Wait()
	})
	return r
}

// SetAway cuts every connection and refuses new ones, or takes them again.
func (r *Relay) SetAway(away bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.away = away; away {
		for _, conn := range r.conns {
			_ = conn.Close()
		}
		r.conns = nil
	}
}

func (r *Relay) admit(conn net.Conn) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.conns = append(r.conns, conn)
	return !r.away
}

func (r *Relay) carry(client net.Conn, address string) {
	server, err := net.Dial("tcp", address)
	if err != nil {
		_ = client.Close()
		return
	}
	var asking sync.WaitGroup
	defer asking.Wait()
	asking.Go(func() {
		_, _ = io.Copy(requests{r, server}, client)
		_ = server.Close()
	})
	defer func() { _ = client.Close() }()
	for reply, open := make([]byte, 64<<10), r.admit(client); open; {
		n, err := server.Read(reply)
		if bytes.Contains(reply[:n], []byte("C\x00\x00\x00\x0bCOMMIT\x00")) && r.LoseCommit.Swap(false) {
			r.SetAway(r.StayAway.Load())
			return
		}
		_, lost := client.Write(reply[:n])
		open = err == nil && lost == nil
	}
}

// requests is the way to the database.
type requests struct {
	*Relay
	server io.Writer
}

func (r requests) Write(request []byte) (int, error) {
	if r.Silent.Load() {
		return len(request), nil
	}
	if text := r.LoseCommitOf.Load(); text != nil && bytes.Contains(request, []byte(*text)) {
		r.LoseCommitOf.Store(nil)
		r.LoseCommit.Store(true)
	}
	return r.server.Write(request)
}
