package sandbox

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

// patience bounds a wait for something that must happen.
const patience = 30 * time.Second

func start(t *testing.T, names ...string) (*Sandbox, *StandIn) {
	t.Helper()
	b, err := StartOnly(names...)
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	return b, b.StandIn(names[0])
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func awaitCounts(t *testing.T, s *StandIn, ready func(Counts) bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !ready(s.Counts()); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting with counts %+v", s.Counts())
		}
	}
}

func inFlight(n int) func(Counts) bool { return func(c Counts) bool { return c.InFlight == n } }

// response is an HTTP response that has been read. Its status is 0 if none came.
type response struct {
	status int
	header http.Header
	body   string
}

func do(r *http.Request) response {
	client := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	res, err := client.Do(r)
	if err != nil {
		return response{body: err.Error()}
	}
	defer res.Body.Close()
	body, _ := io.ReadAll(res.Body)
	return response{status: res.StatusCode, header: res.Header, body: string(body)}
}

func newRequest(ctx context.Context, method, url, body string) *http.Request {
	r, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	r.Header.Set("Content-Type", "application/json")
	return r
}

func (r response) expect(t *testing.T, status int, words string) {
	t.Helper()
	if r.status != status || !strings.Contains(r.body, words) {
		t.Errorf("got %d %.300s, want %d with %q", r.status, r.body, status, words)
	}
}

// patched returns the JSON object base with members replaced or added.
func patched(t *testing.T, base, members string) string {
	t.Helper()
	var merged map[string]json.RawMessage
	must(t, json.Unmarshal([]byte(base), &merged))
	must(t, json.Unmarshal([]byte("{"+members+"}"), &merged))
	out, err := json.Marshal(merged)
	must(t, err)
	return string(out)
}
