package ses

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/aws/aws-sdk-go-v2/service/sesv2"
	"github.com/aws/aws-sdk-go-v2/service/sesv2/types"

	"github.com/mailover/mailover/email"
	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/adapt"
	"github.com/mailover/mailover/providers/internal/httpcall"
)

const (
	messageIDTag = "mailover_message_id"
	attemptIDTag = "mailover_attempt_id"
	maxTags      = 50
	maxTagBytes  = 256

	// controlPrefix begins the headers that choose a configuration set, tags or an identity.
	controlPrefix = "X-SES-"
)

var plainName = regexp.MustCompile(`^[\w-]+$`)

func isTagText(text string) bool { return len(text) <= maxTagBytes && plainName.MatchString(text) }

// compose leaves FromEmailAddress and ReplyToAddresses unset, since SES would
// overwrite the headers with them.
func compose(req providers.Request) (*sesv2.SendEmailInput, httpcall.Notes) {
	notes := httpcall.Notes(adapt.Scope{}.Notes(req.Message))
	notes.Add("SES replaces the Message-ID and Date headers")
	m, removed := adapt.WithoutHeaders(req.Message, controlPrefix)
	notes = append(notes, removed...)
	if m.Raw != nil {
		m.Raw.Take("Return-Path") // left by an earlier delivery; SES would send bounces there
		if email.Fold(m.Raw.Sender) != email.Fold(m.From.Email) {
			notes.Add("the envelope sender was not kept: SES sets its own")
		}
	}
	data, recoded := m.MIMEFor(false) // tracking corrupts 8bit parts
	if recoded {
		notes.Add("a part with long lines or 8-bit data got a new transfer encoding")
	}

	envelope := make(map[email.Kind][]string)
	for _, r := range req.Recipients {
		envelope[r.Kind] = append(envelope[r.Kind], r.Email)
	}
	input := &sesv2.SendEmailInput{
		Content:     &types.EmailContent{Raw: &types.RawMessage{Data: data}},
		Destination: &types.Destination{ToAddresses: envelope[email.To], CcAddresses: envelope[email.Cc], BccAddresses: envelope[email.Bcc]},
		EmailTags:   tags(req, &notes),
	}
	return input, notes
}

// tags holds our ids, then the metadata in order of key, then the client's tags.
func tags(req providers.Request, notes *httpcall.Notes) []types.MessageTag {
	var list []types.MessageTag
	add := func(name, value string) {
		switch {
		case !isTagText(name) || !isTagText(value):
			notes.Add("some tags or metadata were left out: SES takes 1 to %d letters, digits, - and _", maxTagBytes)
		case slices.ContainsFunc(list, func(t types.MessageTag) bool { return strings.EqualFold(*t.Name, name) }):
			notes.Add("some tags or metadata were left out: SES takes each name once")
		case len(list) == maxTags:
			notes.Add("some tags or metadata were left out: SES is given at most %d", maxTags)
		default:
			list = append(list, types.MessageTag{Name: &name, Value: &value})
		}
	}
	add(attemptIDTag, req.AttemptID)
	add(messageIDTag, req.MessageID)
	for _, key := range slices.Sorted(maps.Keys(req.Metadata)) {
		add(key, req.Metadata[key])
	}
	for _, tag := range slices.Compact(slices.Sorted(slices.Values(req.Tags))) {
		add(tag, "true")
	}
	return list
}

func notASCII(c rune) bool { return c > unicode.MaxASCII }
