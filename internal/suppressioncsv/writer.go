package suppressioncsv

import (
	"encoding/csv"
	"io"
	"time"

	"github.com/mailover/mailover/internal/wire"
)

// Writer writes entries as RFC 4180 does, below a header.
type Writer struct{ csv *csv.Writer }

// NewWriter writes nothing until Write is called.
func NewWriter(w io.Writer) Writer {
	out := csv.NewWriter(w)
	_ = out.Write([]string{"email", "reason", "client", "source", "message_id", "created_at", "expires_at"}) // into a buffer
	return Writer{out}
}

// Write writes entries through to the file.
func (w Writer) Write(entries []wire.Suppression) error {
	rows := make([][]string, len(entries))
	for i, s := range entries {
		for _, cell := range []string{s.Email, s.Reason, s.Client, s.Source, s.MessageID, formatTime(s.CreatedAt), formatTime(s.ExpiresAt)} {
			rows[i] = append(rows[i], neutralize(cell))
		}
	}
	return w.csv.WriteAll(rows)
}

func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}
