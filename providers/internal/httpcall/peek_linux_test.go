package httpcall

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

// On Linux a close has crossed the loopback interface by the time it returns.
func TestCallJustAfterTheServerHungUpCostsNothing(t *testing.T) {
	const calls = 30
	for name, start := range map[string]func(http.Handler) *httptest.Server{"plain": httptest.NewServer, "TLS": httptest.NewTLSServer} {
		t.Run(name, func(t *testing.T) {
			var whole atomic.Int32
			server := start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if body, _ := io.ReadAll(r.Body); string(body) == "mail" {
					whole.Add(1)
				}
				accept(w, r)
			}))
			defer server.Close()
			c := newClient(t)
			c.transport.TLSClientConfig = server.Client().Transport.(*http.Transport).TLSClientConfig
			for range calls {
				wantAccepted(t, c.Do(post(t.Context(), t, server.URL, "mail")))
				server.CloseClientConnections()
			}
			if whole.Load() != calls {
				t.Errorf("the server got %d requests, want %d", whole.Load(), calls)
			}
		})
	}
}
