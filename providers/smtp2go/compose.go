package smtp2go

import (
	"maps"
	"slices"
	"strings"

	"github.com/mailover/mailover/email"
	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/adapt"
	"github.com/mailover/mailover/providers/internal/httpcall"
)

// draft is a request to one of the two routes.
type draft struct {
	path  string
	body  []byte
	notes httpcall.Notes
}

// Both requests state FastAccept, and as false: with it, SMTP2GO gives an id even
// for mail that it then refuses.
type (
	mimeRequest struct {
		MIME       []byte `json:"mime_email"`
		FastAccept bool   `json:"fastaccept"`
	}
	fieldsRequest struct {
		Sender      string   `json:"sender"`
		To          []string `json:"to"`
		Cc          []string `json:"cc,omitempty"`
		Bcc         []string `json:"bcc,omitempty"`
		Subject     string   `json:"subject"`
		Text        string   `json:"text_body,omitempty"`
		HTML        string   `json:"html_body,omitempty"`
		Headers     []header `json:"custom_headers,omitempty"`
		Attachments []file   `json:"attachments,omitempty"`
		Inlines     []file   `json:"inlines,omitempty"`
		FastAccept  bool     `json:"fastaccept"`
	}
)

type header struct {
	Name  string `json:"header"`
	Value string `json:"value"`
}

type file struct {
	Name      string `json:"filename"`
	Content   []byte `json:"fileblob"`
	MediaType string `json:"mimetype"`
}

func (a *api) compose(req providers.Request) (d draft, err error) {
	shape := req.Message.Shape()
	shape.Recipients = req.Recipients
	if goesAsMIME(shape) {
		if err := a.Fit(shape); err != nil {
			return d, err
		}
		d.path, d.notes = mimePath, adapt.Scope{}.Notes(req.Message)
		d.body, err = httpcall.JSON(d.mime(req.Message))
		return d, err
	}
	if req, d.notes, err = httpcall.Prepare(a, adapt.Scope{}, req); err != nil {
		return d, err
	}
	d.path = sendPath
	d.body, err = httpcall.JSON(d.fields(req))
	return d, err
}

func (d *draft) mime(m *email.Message) mimeRequest {
	data, recoded := m.MIMEFor(true)
	if recoded {
		d.notes.Add("a part with long lines or bytes that SMTP cannot carry got a new transfer encoding")
	}
	if email.Fold(m.Raw.Sender) != email.Fold(m.From.Email) {
		d.notes.Add("the envelope sender was not kept: bounces go to the provider")
	}
	return mimeRequest{MIME: data}
}

func (d *draft) fields(req providers.Request) fieldsRequest {
	m := req.Message
	lists := d.notes.RecipientsWithTo(req, "SMTP2GO")
	r := fieldsRequest{
		Sender: m.From.String(),
		To:     httpcall.Mailboxes(lists[email.To]),
		Cc:     httpcall.Mailboxes(lists[email.Cc]),
		Bcc:    httpcall.Mailboxes(lists[email.Bcc]),
		HTML:   m.HTML,
	}
	r.Subject, r.Text = d.notes.Required(m)

	headers := httpcall.Headers(m)
	if len(m.ReplyTo) > 0 {
		headers["Reply-To"] = strings.Join(httpcall.Mailboxes(m.ReplyTo), ", ")
	}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		r.Headers = append(r.Headers, header{name, headers[name]})
	}

	for i, a := range d.notes.Files(m) {
		f := file{Name: a.Filename, Content: a.Content, MediaType: d.notes.BareType(a, i)}
		if a.ContentID == "" {
			r.Attachments = append(r.Attachments, f)
			continue
		}
		if f.Name != a.ContentID {
			f.Name = a.ContentID
			d.notes.Add("attachment %d was named after its content id, because SMTP2GO has one field for both", i+1)
		}
		r.Inlines = append(r.Inlines, f)
	}
	return r
}
