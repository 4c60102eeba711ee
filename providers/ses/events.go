package ses

import (
	"cmp"
	"strings"

	"github.com/mailover/mailover/email"
	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/adapt"
	"github.com/mailover/mailover/providers/internal/eventread"
	"github.com/mailover/mailover/providers/internal/replytext"
)

// untried has the subtypes of a bounce for which SES never tried to deliver.
var untried = map[string]providers.Cause{
	"suppressed":                providers.CauseAddress, // the list that all of SES shares
	"onaccountsuppressionlist":  providers.CauseAddress,
	"ontenantsuppressionlist":   providers.CauseAddress,
	"unsubscribedrecipient":     providers.CauseUnsubscribe,
	"emailvalidationsuppressed": providers.CausePolicy,
}

// readEvents reads a configuration set's event or an identity's notification.
func readEvents(message []byte) (providers.Events, error) {
	records, err := eventread.Objects(message)
	var out providers.Events
	for _, record := range records {
		mail := record.Object("mail")
		for _, e := range readRecord(record, mail.Texts("destination")) {
			if address, err := email.ParseAddress(e.Recipient); err == nil { // it may come with a name
				e.Recipient = address.Email
			}
			e.At = cmp.Or(e.At, mail.Time("timestamp"))
			e.AttemptID = cmp.Or(mail.Object("tags").Texts(adapt.AttemptIDLabel)...)
			e.ProviderMessageID, e.HeaderID = mail.Text("messageId"), headerID(mail)
			if e.AttemptID+e.ProviderMessageID+e.HeaderID != "" {
				out.Events = append(out.Events, eventread.Tidy(e))
			}
		}
	}
	return out, err
}

func readRecord(record eventread.Object, everyone []string) []providers.Event {
	var only []string // SES does not say which of several recipients opened or clicked
	if len(everyone) == 1 {
		only = everyone
	}
	switch cmp.Or(record.Word("eventType"), record.Word("notificationType")) {
	case "send":
		return each(everyone, providers.Event{Type: providers.Processed})
	case "reject":
		return each(everyone, providers.Event{Type: providers.Dropped, Cause: providers.CausePolicy, Detail: record.Object("reject").Text("reason")})
	case "rendering failure":
		return each(everyone, providers.Event{Type: providers.Dropped, Cause: providers.CausePolicy, Detail: record.Object("failure").Text("errorMessage")})
	case "delivery":
		delivery := record.Object("delivery")
		said := delivery.Text("smtpResponse")
		return each(delivery.Texts("recipients"), providers.Event{Type: providers.Delivered, At: delivery.Time("timestamp"), Code: replytext.Code(said), Detail: said})
	case "deliverydelay":
		delay := record.Object("deliveryDelay")
		return listed(delay, "delayedRecipients", providers.Event{Type: providers.Deferred, Detail: delay.Text("delayType")})
	case "bounce":
		return readBounce(record.Object("bounce"))
	case "complaint":
		return readFeedback(record.Object("complaint"))
	case "open":
		return each(only, providers.Event{Type: providers.Opened, At: record.Object("open").Time("timestamp")})
	case "click":
		return each(only, providers.Event{Type: providers.Clicked, At: record.Object("click").Time("timestamp")})
	case "subscription":
		if change := record.Object("subscription"); string(change.Object("newTopicPreferences")["unsubscribeAll"]) == "true" {
			return each(only, providers.Event{Type: providers.Unsubscribed, At: change.Time("timestamp")})
		}
	}
	return nil
}

func readBounce(bounce eventread.Object) []providers.Event {
	subtype := bounce.Word("bounceSubType")
	events := listed(bounce, "bouncedRecipients", providers.Event{Type: providers.Bounced, Detail: bounce.Text("bounceSubType")})
	for i := range events {
		e := &events[i]
		switch {
		case untried[subtype] != "":
			e.Type, e.Cause = providers.Dropped, untried[subtype]
		case subtype == "mailboxfull":
			e.Cause = providers.CauseQuota
		default:
			e.Cause = eventread.BounceCause(bounce.Word("bounceType") == "permanent", e.Code, e.Detail)
		}
	}
	return events
}

func readFeedback(complaint eventread.Object) []providers.Event {
	e := providers.Event{Type: providers.Complained, Detail: complaint.Text("complaintFeedbackType")}
	switch {
	case strings.HasSuffix(complaint.Word("complaintSubType"), "suppressionlist"):
		e = providers.Event{Type: providers.Dropped, Cause: providers.CauseComplaint, Detail: complaint.Text("complaintSubType")}
	case strings.EqualFold(e.Detail, "not-spam"): // the opposite of a complaint (RFC 6430)
		return nil
	}
	return listed(complaint, "complainedRecipients", e)
}

// each returns e for each recipient, or once if SES names none.
func each(recipients []string, e providers.Event) []providers.Event {
	events := make([]providers.Event, max(1, len(recipients)))
	events[0] = e
	for i, recipient := range recipients {
		e.Recipient = recipient
		events[i] = e
	}
	return events
}

// listed is each for a list of objects, which may hold a receiving server's words.
func listed(part eventread.Object, key string, e providers.Event) []providers.Event {
	e.At = part.Time("timestamp")
	recipients, _ := eventread.Objects(part[key]) // a list of another form names nobody
	if len(recipients) == 0 {
		return []providers.Event{e}
	}
	var events []providers.Event
	for _, r := range recipients {
		own, said := e, r.Text("diagnosticCode")
		own.Recipient, own.Code, own.Detail = r.Text("emailAddress"), cmp.Or(r.Text("status"), replytext.Code(said)), cmp.Or(said, e.Detail)
		events = append(events, own)
	}
	return events
}

// headerID returns the Message-ID that we sent, if SES lists the original headers.
func headerID(mail eventread.Object) string {
	headers, _ := eventread.Objects(mail["headers"]) // they are optional
	for _, h := range headers {
		if h.Word("name") == "message-id" {
			return h.Text("value")
		}
	}
	return ""
}
