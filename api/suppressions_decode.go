package api

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/mailover/mailover/api/internal/intake"
	"github.com/mailover/mailover/api/internal/jsonread"
	"github.com/mailover/mailover/config"
	"github.com/mailover/mailover/deliverylog"
	"github.com/mailover/mailover/email"
	"github.com/mailover/mailover/internal/wire"
)

var suppressionFields = []string{"email", "client", "reason", "source", "message_id", "created_at", "expires_at"}

// suppressionDecoder reads entries from JSON, and checks them.
type suppressionDecoder struct {
	jsonread.Reader
	clients map[string]config.Client
	caller  string
	now     time.Time
}

// entries reads one entry, an array of them, or an object with such an array.
func (d *suppressionDecoder) entries(body jsonread.Value) (entries []deliverylog.Suppression) {
	const list = "suppressions"
	if body.IsObject() {
		var probe jsonread.Reader
		if len(probe.Fields("", body, list)) == 0 {
			return append(entries, d.entry("", body))
		}
		body = d.Fields("", body, list)[0].Value
	}
	for at, item := range d.Items(list, body, wire.MaxSuppressions) {
		entries = append(entries, d.entry(at, item))
	}
	if len(entries) == 0 && len(d.Faults) == 0 {
		d.Fault(list, "needs at least one entry")
	}
	return entries
}

func (d *suppressionDecoder) entry(at string, v jsonread.Value) (s deliverylog.Suppression) {
	if !v.IsObject() {
		d.Fault(at, "must be an object with email")
		return s
	}
	hasEmail := false
	for _, f := range d.Fields(at, v, suppressionFields...) {
		if !f.Value.IsEmpty() {
			hasEmail = hasEmail || f.Name == "email"
			d.field(&s, f)
		}
	}
	if !hasEmail {
		d.Fault(jsonread.Join(at, "email"), "is required")
	}
	s.Reason, s.Source = cmp.Or(s.Reason, deliverylog.SuppressedManual), cmp.Or(s.Source, d.caller)
	return s
}

func (d *suppressionDecoder) field(s *deliverylog.Suppression, f jsonread.Member) {
	if !f.Value.IsString() {
		d.Fault(f.At, "must be a string")
		return
	}
	switch text := d.Word(f.At, f.Value); f.Name {
	case "email":
		address, err := email.ParseAddress(text)
		if s.Email = address.Email; err != nil {
			d.Fault(f.At, "%v", err)
		}
	case "client":
		// An entry for a misspelt client would hold for nobody.
		s.Client = intake.AsConfigured(text, d.clients)
		if _, known := d.clients[s.Client]; !known && text != "" {
			d.Fault(f.At, "names no client in the configuration")
		}
	case "reason":
		s.Reason = deliverylog.SuppressionReason(strings.ToLower(text))
		if reasons := deliverylog.SuppressionReasons(); !slices.Contains(reasons, s.Reason) {
			d.Fault(f.At, "must be one of %s", strings.Join(names(reasons), ", "))
		}
	case "source":
		s.Source = d.label(f.At, text)
	case "message_id":
		s.MessageID = d.label(f.At, text)
	case "created_at":
		s.CreatedAt = d.time(f.At, text)
	case "expires_at":
		if s.ExpiresAt = d.time(f.At, text); !s.ExpiresAt.IsZero() && !s.ExpiresAt.After(d.now) {
			d.Fault(f.At, "has already passed")
		}
	}
}

func (d *suppressionDecoder) label(at, text string) string {
	if problem := intake.CheckLabel(text, wire.MaxSourceBytes); problem != "" {
		d.Fault(at, "%s", problem)
	}
	return text
}

func (d *suppressionDecoder) time(at, text string) time.Time {
	t, ok := parseTime(text)
	// An offset can carry a time out of the years that a reply can spell.
	if year := t.UTC().Year(); !ok || year < 1 || year > 9999 {
		d.Fault(at, timeProblem)
	}
	return t
}
