package test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// loseFirstReply returns the URL of a proxy that cuts the first request once the
// gateway has answered it, and the count of its requests.
func (g *gateway) loseFirstReply() (string, *atomic.Int32) {
	target, err := url.Parse(g.url)
	must(g.t, err)
	proxy, requests := httputil.NewSingleHostReverseProxy(target), new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 1 {
			proxy.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		proxy.ServeHTTP(w, r)
	}))
	g.t.Cleanup(server.Close)
	return server.URL, requests
}

func TestTheExamplesSendOnceThoughAReplyIsLost(t *testing.T) {
	t.Parallel()
	for program, source := range map[string]string{"go": "go", "python3": "python/send.py", "node": "node/send.mjs"} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			need(t, program)
			g := startGateway(t, "sendgrid")
			source, err := filepath.Abs("../examples/" + source)
			must(t, err)
			if program == "go" {
				program = g.path("example")
				if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", program, source).CombinedOutput(); err != nil {
					t.Fatalf("%v\n%s", err, out)
				}
			}
			proxy, requests := g.loseFirstReply()
			g.env["MAILOVER_URL"], g.env["MAILOVER_API_KEY"] = proxy, senderKey

			id := strings.TrimSpace(g.spawn("", program, source).exits(0).stdout.String())
			equal(t, "the message", story(g.ended(id)), "sent: sendgrid accepted")
			var stored struct{ Data []struct{} }
			g.get("/v1/messages", &stored)
			equal(t, "messages stored", len(stored.Data), 1)
			equal(t, "requests", requests.Load(), 2)

			g.env["MAILOVER_API_KEY"] = "a-wrong-key"
			contains(t, g.spawn("", program, source).exits(1).stderr.String(), "no client has this key")
			equal(t, "requests after a refusal", requests.Load(), 3)
		})
	}
}
