package calltest

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mailover/mailover/email"
	"github.com/mailover/mailover/providers"
)

// Open returns an adapter that calls url.
type Open func(t *testing.T, url string) providers.Sender

// Faults checks an adapter against the failures that mean the same at every provider.
func Faults(t *testing.T, open Open) {
	t.Run("connection refused", func(t *testing.T) {
		got := open(t, Stopped()).Send(t.Context(), Request(t))
		WantReply(t, got.Reply, providers.Reply{Outcome: providers.Unavailable, Detail: "connect: connection refused"})
	})
	t.Run("TLS fails", func(t *testing.T) {
		plain := Serve(t, Reply(http.StatusAccepted, ""))
		got := open(t, strings.Replace(plain.URL, "http:", "https:", 1)).Send(t.Context(), Request(t))
		WantReply(t, got.Reply, providers.Reply{Outcome: providers.Unavailable, Detail: "connect: tls"})
	})
	t.Run("reset before the request is written", func(t *testing.T) {
		server := httptest.NewServer(http.HandlerFunc(Reset))
		defer server.Close()
		// The body is more than the sockets will buffer.
		half := strings.Repeat("x", 9<<20/2)
		large := Request(t, func(m *email.Message) { m.Text, m.HTML = half, half })
		got := open(t, server.URL).Send(t.Context(), large)
		WantReply(t, got.Reply, providers.Reply{Outcome: providers.Unavailable, Detail: "send request: "})
	})
	t.Run("reset after the request is written", func(t *testing.T) {
		server := Serve(t, Reset)
		got := open(t, server.URL).Send(t.Context(), Request(t))
		WantReply(t, got.Reply, providers.Reply{Outcome: providers.Unknown, Detail: "no reply: connection reset"})
		server.Only(t)
	})
	t.Run("hang", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		server := Serve(t, Hang(cancel))
		got := open(t, server.URL).Send(ctx, Request(t))
		WantReply(t, got.Reply, providers.Reply{Outcome: providers.Unknown, Detail: "no reply"})
		server.Only(t)
	})
	t.Run("redirect", func(t *testing.T) {
		server := Serve(t, Reply(http.StatusTemporaryRedirect, "", "Location", "/elsewhere"))
		got := open(t, server.URL).Send(t.Context(), Request(t))
		WantReply(t, got.Reply, providers.Reply{Outcome: providers.AccountError, Code: "307", Detail: "check url"})
		server.Only(t)
	})
	t.Run("huge page in place of JSON", func(t *testing.T) {
		server := Serve(t, Reply(http.StatusBadGateway, "<h1>Bad gateway</h1>\n"+strings.Repeat("é", 2<<20)))
		got := open(t, server.URL).Send(t.Context(), Request(t))
		WantReply(t, got.Reply, providers.Reply{Outcome: providers.Unknown, Code: "502", Detail: "<h1>Bad gateway</h1> é"})
		if len(got.Detail) > 2000 {
			t.Errorf("the detail has %d bytes", len(got.Detail))
		}
	})
}

// Concurrent checks that simultaneous sends each deliver their own mail, once.
// The handler accepts a message.
func Concurrent(t *testing.T, open Open, accept http.HandlerFunc) {
	const senders = 200
	server := Serve(t, accept)
	sender := open(t, server.URL)
	var wg sync.WaitGroup
	for i := range senders {
		mark := fmt.Sprintf("mark%d", i)
		req := Request(t, func(m *email.Message) { m.To, m.Text = Addresses(mark), mark })
		req.AttemptID = fmt.Sprintf("att_%d", i)
		wg.Go(func() {
			if got := sender.Send(t.Context(), req); got.Outcome != providers.Accepted {
				t.Errorf("%s: %+v", mark, got)
			}
		})
	}
	wg.Wait()

	marks := regexp.MustCompile(`mark\d+`)
	seen := make(map[string]bool)
	for _, call := range server.Calls() {
		found := marks.FindAllString(string(call.Body), -1)
		if len(found) < 2 || len(slices.Compact(found)) != 1 || seen[found[0]] {
			t.Fatalf("mail is mixed or repeated: %s", call.Body)
		}
		seen[found[0]] = true
	}
	if len(seen) != senders {
		t.Errorf("%d mails arrived, want %d", len(seen), senders)
	}
}
