package providertest

import (
	"slices"
	"testing"

	"github.com/mailover/mailover/providers"
)

// ExpectEvents checks that a parser reads exactly these events from a body.
func ExpectEvents(t *testing.T, parser providers.EventParser, body string, want ...providers.Event) {
	t.Helper()
	got, err := parser.ParseEvents(t.Context(), nil, []byte(body))
	if err != nil || !slices.Equal(got.Events, want) {
		t.Errorf("%.300s\n got %+v (%v)\nwant %+v", body, got.Events, err, want)
	}
}
