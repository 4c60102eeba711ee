package webhook

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/mailover/mailover/deliverylog"
)

func TestSignatureMatchesAKnownVector(t *testing.T) {
	key := make([]byte, 32)
	for i := range key {
		key[i] = byte(i)
	}
	equal(t, "signature", sign(key, "evt_1", "1700000000", []byte(`{"a":1}`)), "v1,hUVxIYXs8Zy9GDiZD1uQbBwXoZGMAB6RVLdZZ3ffmek=")
}

func TestRetryAfterIsBounded(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"": 0, "soon": 0, "-5": 0, "Sat, 01 Jan 2000 00:00:00 GMT": 0, "7": 7 * time.Second, "99999999999999999999": maxRetryAfter,
	} {
		equal(t, value, retryAfter(value), want)
	}
}

// tryOver returns a webhook after its first try at a real server, and what was logged.
func tryOver(t *testing.T, handler http.HandlerFunc) (deliverylog.Webhook, string) {
	t.Parallel()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	r := newRig(t, hook(strings.Replace(server.URL, "//", "//me:hidden@", 1)+"/in/hidden-0123456789?key=hidden"))
	r.start()
	r.add(1, sent)
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if w := r.list("")[0]; w.Tries > 0 {
			return w, r.logText()
		}
	}
	t.Fatal("no try was made")
	return deliverylog.Webhook{}, ""
}

func TestTheOfficialLibraryVerifiesWhatArrives(t *testing.T) {
	w, _ := tryOver(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		equal(t, "verdict", verify(secret("a"), r.Header, body), nil)
		user, password, _ := r.BasicAuth()
		equal(t, "request", strings.Join([]string{r.Method, r.RequestURI, user, password, r.Header.Get("Content-Type"), r.UserAgent()}, " "),
			"POST /in/hidden-0123456789?key=hidden me hidden application/json Mailover/1.2.3")
		w.WriteHeader(http.StatusAccepted)
	})
	equal(t, "status", w.Status, delivered)
}

func TestARedirectIsAFailure(t *testing.T) {
	w, _ := tryOver(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/elsewhere" {
			t.Error("the redirect was followed")
		}
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	})
	equal(t, "status", w.Status, pending)
	equal(t, "code", w.Code, http.StatusTemporaryRedirect)
}

func TestAnEndlessReplyIsCutOff(t *testing.T) {
	w, _ := tryOver(t, func(w http.ResponseWriter, _ *http.Request) {
		written := 0
		for err := error(nil); err == nil; written++ {
			_, err = w.Write(make([]byte, 1<<20))
		}
		if written > 100 {
			t.Errorf("%d MiB of the reply were taken", written)
		}
	})
	equal(t, "status", w.Status, delivered)
}

func TestAnErrorShowsNoSecretOfTheURL(t *testing.T) {
	w, logged := tryOver(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			fmt.Fprintf(conn, "POST %s HTTP/1.1\r\n\r\n", r.RequestURI)
			_ = conn.Close()
		}
	})
	contains(t, w.Error, "malformed HTTP")
	contains(t, logged, "/in/***")
	if text := w.Error + logged; strings.Contains(text, "hidden") {
		t.Errorf("a secret shows in:\n%s", text)
	}
}

// BenchmarkBacklog measures a webhook's way from the outbox to a receiver on loopback.
func BenchmarkBacklog(b *testing.B) {
	arrived := make(chan struct{}, b.N)
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { arrived <- struct{}{} }))
	b.Cleanup(server.Close)
	r := newRig(b, hook(server.URL))
	r.add(b.N, sent)
	b.ResetTimer()
	r.start()
	for range b.N {
		<-arrived
	}
	r.stop()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "webhooks/s")
}
