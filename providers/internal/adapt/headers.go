package adapt

import (
	"slices"
	"strings"
	"time"

	"github.com/mailover/mailover/email"
)

// Headers returns Message-ID, Date and the sender's own headers. Providers copy
// the values into the mail as they are, so each is encoded but not folded.
func Headers(m *email.Message) map[string]string {
	headers := make(map[string]string, len(m.Headers)+2)
	if m.MessageID != "" {
		headers["Message-ID"] = "<" + m.MessageID + ">"
	}
	if !m.Date.IsZero() {
		headers["Date"] = m.Date.Format(time.RFC1123Z) // RFC 5322, section 3.3
	}
	for _, h := range m.Headers {
		headers[h.Name] = h.Encoded()
	}
	return headers
}

// WithoutHeaders returns a copy of m less the headers whose names begin with
// prefix, which a provider would take as orders.
func (n *Notes) WithoutHeaders(m *email.Message, prefix string) *email.Message {
	kept := *m
	kept.Headers = slices.DeleteFunc(slices.Clone(m.Headers), func(h email.Header) bool {
		return strings.HasPrefix(strings.ToLower(h.Name), strings.ToLower(prefix))
	})
	removed := len(m.Headers) - len(kept.Headers)
	if m.Raw != nil {
		kept.Raw = new(*m.Raw)
		removed += len(kept.Raw.Take(prefix))
	}
	if removed > 0 {
		n.Add("the %s* headers were left out: they would steer the provider", prefix)
	}
	return &kept
}
