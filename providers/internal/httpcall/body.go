package httpcall

import (
	"bytes"
	"encoding/json"
	"fmt"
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
