package httpcall

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"github.com/mailover/mailover/email"
)

// JSON encodes a request body. It leaves <, > and & unescaped, which would
// otherwise swell HTML towards the provider's size limit.
func JSON(body any) ([]byte, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(body); err != nil {
		return nil, fmt.Errorf("encode request: %w", err)
	}
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n")), nil
}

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
