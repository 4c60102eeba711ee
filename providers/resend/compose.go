package resend

import (
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/mailover/mailover/email"
	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/httpcall"
)

const (
	messageIDTag = "mailover_message_id"
	attemptIDTag = "mailover_attempt_id"
	// maxTags is our own bound, so that labels are never why a message is refused.
	maxTags = 50
)

var tagText = regexp.MustCompile(`^[\w-]{1,256}$`)

// request is a message in Resend's terms. Nothing in it may depend on the time or
// on the order of a map, or a repeat would be refused as another request.
type request struct {
	From        string            `json:"from"`
	To          []string          `json:"to"`
	Cc          []string          `json:"cc,omitempty"`
	Bcc         []string          `json:"bcc,omitempty"`
	ReplyTo     []string          `json:"reply_to,omitempty"`
	Subject     string            `json:"subject"`
	Text        string            `json:"text,omitempty"`
	HTML        string            `json:"html,omitempty"`
	Headers     map[string]string `json:"headers,omitempty"`
	Attachments []attachment      `json:"attachments,omitempty"`
	Tags        []tag             `json:"tags"`
}

type attachment struct {
	Filename    string `json:"filename"`
	Content     []byte `json:"content"`
	ContentType string `json:"content_type"`
	ContentID   string `json:"content_id,omitempty"`
}

type tag struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func compose(req providers.Request, notes *httpcall.Notes) request {
	m := req.Message
	lists := notes.RecipientsWithTo(req, "Resend")
	r := request{
		From:    m.From.String(),
		To:      httpcall.Mailboxes(lists[email.To]),
		Cc:      httpcall.Mailboxes(lists[email.Cc]),
		Bcc:     httpcall.Mailboxes(lists[email.Bcc]),
		ReplyTo: httpcall.Mailboxes(m.ReplyTo),
		HTML:    m.HTML,
		Headers: httpcall.Headers(m),
		Tags:    tags(req, notes),
	}
	r.Subject, r.Text = notes.Required(m)
	for i, file := range notes.Files(m) {
		// Fit has let through only a type that says nothing, such as application/octet-stream.
		if named := file.NamedType(); named != "" && named != file.MediaType() {
			file.ContentType = named
			notes.Add("attachment %d was given the media type that its name implies", i+1)
		}
		r.Attachments = append(r.Attachments, attachment{file.Filename, file.Content, file.ContentType, file.ContentID})
	}
	return r
}

// tags holds our ids, then the client's tags as tag_1 and so on, then its metadata.
func tags(req providers.Request, notes *httpcall.Notes) []tag {
	all := []tag{{messageIDTag, req.MessageID}, {attemptIDTag, req.AttemptID}}
	add := func(name, value string) {
		switch {
		case !tagText.MatchString(name) || !tagText.MatchString(value):
			notes.Add("some tags or metadata were left out: Resend takes only 1 to 256 ASCII letters, digits, _ and -")
		case slices.ContainsFunc(all, func(t tag) bool { return t.Name == name }):
			notes.Add("some metadata was left out: Mailover sets a tag of the same name")
		case len(all) == maxTags:
			notes.Add("some tags or metadata were left out: at most %d go to Resend", maxTags-2)
		default:
			all = append(all, tag{name, value})
		}
	}
	for i, value := range req.Tags {
		add("tag_"+strconv.Itoa(i+1), value)
	}
	for _, key := range slices.Sorted(maps.Keys(req.Metadata)) {
		add(key, req.Metadata[key])
	}
	return all
}
