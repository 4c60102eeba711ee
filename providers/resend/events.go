package resend

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/adapt"
	"github.com/mailover/mailover/providers/internal/eventread"
	"github.com/mailover/mailover/providers/internal/replytext"
)

var eventTypes = map[string]providers.EventType{
	"email.sent":             providers.Processed,
	"email.failed":           providers.Dropped,
	"email.delivery_delayed": providers.Deferred,
	"email.delivered":        providers.Delivered,
	"email.bounced":          providers.Bounced,
	"email.suppressed":       providers.Bounced,
	"email.opened":           providers.Opened,
	"email.clicked":          providers.Clicked,
	"email.complained":       providers.Complained,
}

// eventParser reads Resend's webhook. Without a signing secret it checks nothing.
type eventParser struct{ secret *standardwebhooks.Webhook }

func (*sender) NewEventParser(verificationKey string) (providers.EventParser, error) {
	if verificationKey == "" {
		return eventParser{}, nil
	}
	secret, err := standardwebhooks.NewWebhook(strings.TrimSpace(verificationKey))
	if err != nil {
		return nil, errors.New("verification_key is not a signing secret; copy the one that starts with whsec_ from the webhook's page at Resend")
	}
	return eventParser{secret}, nil
}

func (p eventParser) ParseEvents(_ context.Context, header http.Header, body []byte) (providers.Events, error) {
	if p.secret != nil && p.secret.Verify(body, standardHeaders(header)) != nil {
		return providers.Events{}, providers.ErrUnauthenticated
	}
	objects, err := eventread.Objects(body)
	var out providers.Events
	for _, o := range objects {
		if e := readEvent(o); e.Type != "" {
			out.Events = append(out.Events, eventread.Tidy(e))
		}
	}
	return out, err
}

// standardHeaders gives Svix's headers the names that Standard Webhooks has for them.
func standardHeaders(svix http.Header) http.Header {
	header := http.Header{}
	for _, name := range []string{"id", "timestamp", "signature"} {
		header.Set("webhook-"+name, svix.Get("svix-"+name))
	}
	return header
}

// readEvent names no recipient. The payload's "to" is the message's To, and even a
// single address there may not be the one concerned, who could be in Cc or Bcc.
func readEvent(o eventread.Object) providers.Event {
	data := o.Object("data")
	e := providers.Event{
		Type:              eventTypes[o.Word("type")],
		At:                o.Time("created_at"),
		AttemptID:         data.Object("tags").Text(adapt.AttemptIDLabel),
		ProviderMessageID: data.Text("email_id"),
	}
	switch o.Word("type") {
	case "email.sent":
		e.Everyone = true
	case "email.failed":
		e.Everyone, e.Cause, e.Detail = true, providers.CausePolicy, data.Object("failed").Text("reason")
		if strings.Contains(replytext.Words(e.Detail), "quota") {
			e.Cause = providers.CauseQuota
		}
	case "email.suppressed":
		// As a drop it would fail over, and Resend's list holds complainers too.
		e.Cause, e.Detail = providers.CausePolicy, "the address is on Resend's suppression list"
	case "email.bounced":
		e.Detail = data.Object("bounce").Text("message")
		e.Code, e.Cause = replytext.Code(e.Detail), bounceCause(data.Object("bounce"))
	}
	return e
}

func bounceCause(bounce eventread.Object) providers.Cause {
	subType := bounce.Word("subType")
	if subType == "mailboxfull" {
		return providers.CauseQuota
	}
	hard := bounce.Word("type") == "permanent" && slices.Contains([]string{"", "general", "noemail"}, subType)
	// Resend's advice, on reputation and the like, is not the receiving server's reason.
	reason, _, _ := strings.Cut(bounce.Text("message"), "We recommend")
	return eventread.BounceCause(hard, "", reason)
}
