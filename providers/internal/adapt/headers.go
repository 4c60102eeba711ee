package adapt

import (
	"slices"
	"strings"

	"github.com/mailover/mailover/email"
)

// WithoutHeaders returns a copy of m less the headers whose names begin with
// prefix, which a provider would take as orders, and a note if there were any.
func WithoutHeaders(m *email.Message, prefix string) (*email.Message, []string) {
	kept := *m
	kept.Headers = slices.DeleteFunc(slices.Clone(m.Headers), func(h email.Header) bool {
		return strings.HasPrefix(strings.ToLower(h.Name), strings.ToLower(prefix))
	})
	removed := len(m.Headers) - len(kept.Headers)
	if m.Raw != nil {
		kept.Raw = new(*m.Raw)
		removed += len(kept.Raw.Take(prefix))
	}
	if removed == 0 {
		return &kept, nil
	}
	return &kept, []string{"the " + prefix + "* headers were left out: they would steer the provider"}
}
