package origin

import (
	"net/http"
	"strings"
	"testing"
)

func TestOnlyAPlainRequestIDIsKept(t *testing.T) {
	for id, keep := range map[string]bool{
		"f81d4fae-7dec-11d0-a765-00a0c91e6bf6": true, "Root=1-67891233-abcdef;Sampled=1": true, "host/Ab+c-000001": true,
		"": false, "ann@example.com": false, "two words": false, "a\x1b[2J": false, `a"b`: false, "é": false, strings.Repeat("a", 129): false,
	} {
		got := Read(http.Header{"X-Request-Id": {id}}).RequestID
		if keep && got != id || !keep && !strings.HasPrefix(got, "req_") {
			t.Errorf("%q became %q", id, got)
		}
	}
}

func TestOnlyAWellFormedTraceIsKept(t *testing.T) {
	const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	for _, c := range []struct {
		parent                string
		state                 []string
		wantParent, wantState string
	}{
		{parent, []string{"a=1", "b=2"}, parent, "a=1,b=2"},
		{parent, []string{"a=" + strings.Repeat("1", 600)}, parent, ""},
		{parent, []string{"a=\xff"}, parent, ""},
		{parent[1:], []string{"a=1"}, "", ""},
		{"", []string{"a=1"}, "", ""},
	} {
		got := Read(http.Header{"Traceparent": {c.parent}, "Tracestate": c.state})
		if got.TraceParent != c.wantParent || got.TraceState != c.wantState {
			t.Errorf("%q with %q became %+v", c.parent, c.state, got)
		}
	}
}
