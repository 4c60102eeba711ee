package sendgrid

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"net/http"
	"strings"

	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/eventread"
)

var eventTypes = map[string]providers.EventType{
	"processed":         providers.Processed,
	"dropped":           providers.Dropped,
	"deferred":          providers.Deferred,
	"delivered":         providers.Delivered,
	"bounce":            providers.Bounced,
	"open":              providers.Opened,
	"click":             providers.Clicked,
	"unsubscribe":       providers.Unsubscribed,
	"group_unsubscribe": providers.Unsubscribed,
	"spamreport":        providers.Complained,
}

// dropCauses has every reason for a drop that is not CausePolicy.
var dropCauses = map[string]providers.Cause{
	"bounced address":                   providers.CauseAddress,
	"invalid":                           providers.CauseAddress,
	"spam reporting address":            providers.CauseComplaint,
	"unsubscribed address":              providers.CauseUnsubscribe,
	"recipient list over package quota": providers.CauseQuota,
}

// eventParser reads the Event Webhook. Without a key it checks no signature.
type eventParser struct{ key *ecdsa.PublicKey }

func (*sender) NewEventParser(verificationKey string) (providers.EventParser, error) {
	if verificationKey == "" {
		return eventParser{}, nil
	}
	key, err := parseKey(verificationKey)
	if err != nil {
		return nil, err
	}
	return eventParser{key}, nil
}

func (p eventParser) ParseEvents(_ context.Context, header http.Header, body []byte) (providers.Events, error) {
	if p.key != nil && !signed(p.key, header, body) {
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

// readEvent reads keys in their exact case, and only those that the event's type
// has, because the client's metadata comes back among them. It ignores smtp-id,
// which may be a Message-ID of SendGrid's making.
func readEvent(o eventread.Object) providers.Event {
	e := providers.Event{
		Type:      eventTypes[o.Word("event")],
		Recipient: o.Text("email"),
		At:        o.Time("timestamp"),
		AttemptID: o.Text(attemptIDArg),
	}
	e.ProviderMessageID, _, _ = strings.Cut(o.Text("sg_message_id"), ".")
	switch e.Type {
	case providers.Dropped:
		e.Detail, e.Cause = o.Text("reason"), cmp.Or(dropCauses[o.Word("reason")], providers.CausePolicy)
	case providers.Bounced:
		e.Detail = o.Text("reason")
		e.Code = cmp.Or(o.Text("status"), eventread.Code(e.Detail))
		e.Cause = eventread.BounceCause(cmp.Or(o.Word("type"), "bounce") == "bounce", e.Code, e.Detail)
	case providers.Deferred, providers.Delivered:
		e.Detail = o.Text("response")
		e.Code = eventread.Code(e.Detail)
	default:
	}
	return e
}
