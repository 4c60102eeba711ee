package postmark

import (
	"testing"
	"time"

	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/providertest"
)

const (
	at     = `"2026-03-01T07:00:00.0000000-05:00"`
	ids    = `"MessageID": "pm-1", "Metadata": {"mailover_attempt_id": "att_1", "n": 7}`
	toAnn  = `"Recipient": "ann@example.com", `
	bounce = `"RecordType": "Bounce", "Email": "ann@example.com", "BouncedAt": ` + at + `, "Type": `
	change = toAnn + `"RecordType": "SubscriptionChange", "ChangedAt": ` + at + `, "SuppressSending": `
)

func TestEachRecordIsPutInOurTerms(t *testing.T) {
	const address, policy = providers.CauseAddress, providers.CausePolicy
	for members, want := range map[string]providers.Event{
		toAnn + `"RecordType": "Delivery", "Details": {}, "DeliveredAt": ` + at:         {Type: providers.Delivered},
		toAnn + `"RecordType": "Open", "ReceivedAt": ` + at:                             {Type: providers.Opened},
		toAnn + `"RecordType": "Click", "ReceivedAt": ` + at:                            {Type: providers.Clicked},
		`"RecordType": "SpamComplaint", "Email": "ann@example.com", "BouncedAt": ` + at: {Type: providers.Complained},
		change + `true, "SuppressionReason": "ManualSuppression"`:                       {Type: providers.Unsubscribed},

		bounce + `"HardBounce", "Details": "smtp;550 5.1.1 No"`: {Type: providers.Bounced, Cause: address, Code: "5.1.1", Detail: "smtp;550 5.1.1 No"},
		bounce + `"HardBounce", "Details": "smtp;550 5.7.1 No"`: {Type: providers.Bounced, Cause: policy, Code: "5.7.1", Detail: "smtp;550 5.7.1 No"},
		bounce + `"BadEmailAddress", "Description": "Invalid"`:  {Type: providers.Bounced, Cause: address, Detail: "Invalid"},
		bounce + `"SoftBounce", "Details": "mailbox full"`:      {Type: providers.Bounced, Cause: providers.CauseQuota, Detail: "mailbox full"},
		bounce + `"Blocked"`:     {Type: providers.Bounced, Cause: policy},
		bounce + `"DMARCPolicy"`: {Type: providers.Bounced, Cause: policy},
		bounce + `"Transient"`:   {Type: providers.Deferred},
		bounce + `"DnsError"`:    {Type: providers.Deferred},
	} {
		want.Recipient, want.AttemptID, want.ProviderMessageID = "ann@example.com", "att_1", "pm-1"
		want.At = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)
		providertest.ExpectEvents(t, eventParser{}, "{"+members+", "+ids+"}", want)
	}
}

func TestRecordsThatTellOfNoFateAreLeftOut(t *testing.T) {
	for _, members := range []string{
		bounce + `"AutoResponder", ` + ids,
		change + `false, ` + ids,
		change + `true, "SuppressionReason": "HardBounce", ` + ids,
		change + `true, "MessageID": null`,
		`"RecordType": "Inbound", ` + ids,
	} {
		providertest.ExpectEvents(t, eventParser{}, "{"+members+"}")
	}
}
