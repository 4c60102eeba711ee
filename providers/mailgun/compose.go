package mailgun

import (
	"bytes"
	"encoding/json"
	"maps"
	"mime/multipart"
	"regexp"
	"slices"

	"github.com/mailover/mailover/email"
	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/adapt"
	"github.com/mailover/mailover/providers/internal/httpcall"
)

const (
	maxTags = 10
	// Mailgun takes 16 KB, but cuts the variables in its events at 4 KB, and the
	// attempt's id must survive that.
	maxVariableBytes = 4000

	messageIDVariable = "mailover_message_id"
	attemptIDVariable = "mailover_attempt_id"
)

var (
	validTag = regexp.MustCompile(`^[ -~]{1,128}$`)
	// A variable's name becomes that of a form field, where parsers disagree on
	// quotes, backslashes and all that is not ASCII (RFC 7578, section 5.1).
	validVariable = regexp.MustCompile(`^[ !#-\[\]-~]+$`)
)

// form is a request to send.
type form struct {
	fields [][2]string
	mime   []byte
}

func (f *form) add(name, value string) { f.fields = append(f.fields, [2]string{name, value}) }

// encode ignores errors, since writing to memory has none.
func (f *form) encode() (contentType string, body []byte) {
	var buf bytes.Buffer
	w := multipart.NewWriter(&buf)
	for _, field := range f.fields {
		_ = w.WriteField(field[0], field[1])
	}
	if f.mime != nil {
		file, _ := w.CreateFormFile("message", "message.eml")
		buf.Grow(len(f.mime) + len(w.Boundary()) + len("\r\n----\r\n"))
		_, _ = file.Write(f.mime)
	}
	_ = w.Close()
	return w.FormDataContentType(), buf.Bytes()
}

func compose(req providers.Request, o options) (form, httpcall.Notes) {
	mime, notes := content(req.Message)
	f := form{mime: mime}
	// These are the envelope. The headers have no say in who gets the mail.
	for _, r := range req.Recipients {
		f.add("to", r.Email)
	}

	// Left unsaid, these would follow the domain's settings.
	tracking := "no"
	if o.Tracking {
		tracking = "yes"
	}
	for _, name := range []string{"o:tracking", "o:tracking-clicks", "o:tracking-opens"} {
		f.add(name, tracking)
	}
	if o.IPPool != "" {
		f.add("o:sending-ip-pool", o.IPPool)
	}

	// Mailgun would show the labels to the recipients in these.
	f.add("o:suppress-headers", "X-Mailgun-Variables,X-Mailgun-Tag")
	f.addTags(req.Tags, &notes)
	f.addVariables(req, &notes)
	return f, notes
}

func content(m *email.Message) ([]byte, httpcall.Notes) {
	m, left := adapt.WithoutHeaders(m, "X-Mailgun-")
	notes := httpcall.Notes(append(scope.Notes(m), left...))
	if m.Raw != nil && email.Fold(m.Raw.Sender) != email.Fold(m.From.Email) {
		notes.Add("the envelope sender was not kept: bounces go to Mailgun")
	}
	if slices.ContainsFunc(slices.Concat(m.To, m.Cc), func(a email.Address) bool { return !a.ASCII() }) {
		notes.Add("an address in To or Cc is not ASCII, and Mailgun may garble it in the header")
	}
	mime, recoded := m.MIMEFor(true)
	if recoded {
		notes.Add("a part with long lines or a NUL got a new transfer encoding")
	}
	return mime, notes
}

func (f *form) addTags(tags []string, notes *httpcall.Notes) {
	var kept []string
	for _, tag := range tags {
		switch {
		case tag == "" || slices.Contains(kept, tag):
		case !validTag.MatchString(tag):
			notes.Add("a tag was left out: Mailgun's are at most 128 characters of ASCII")
		case len(kept) == maxTags:
			notes.Add("tags after the first %d were left out", maxTags)
		default:
			kept = append(kept, tag)
			f.add("o:tag", tag)
		}
	}
}

// addVariables adds our ids and as much metadata as fits, taken in order of key
// so that every attempt keeps the same entries.
func (f *form) addVariables(req providers.Request, notes *httpcall.Notes) {
	room := maxVariableBytes
	add := func(key, value string) bool {
		pair, _ := json.Marshal([]string{key, value}) // as in an event; strings always marshal
		if len(pair) > room {
			return false
		}
		room -= len(pair)
		f.add("v:"+key, value)
		return true
	}
	add(messageIDVariable, req.MessageID)
	add(attemptIDVariable, req.AttemptID)
	for _, key := range slices.Sorted(maps.Keys(req.Metadata)) {
		switch {
		case key == messageIDVariable || key == attemptIDVariable:
			notes.Add("the metadata key %s was left out: Mailover sets it", key)
		case !validVariable.MatchString(key):
			notes.Add("some metadata was left out: a key must be ASCII, with no quote or backslash")
		case !add(key, req.Metadata[key]):
			notes.Add("some metadata was left out: variables are at most %d bytes in all", maxVariableBytes)
		}
	}
}
