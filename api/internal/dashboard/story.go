package dashboard

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mailover/mailover/deliverylog"
	"github.com/mailover/mailover/internal/wire"
	"github.com/mailover/mailover/providers"
)

var reasonWords = map[deliverylog.Reason]string{
	deliverylog.ReasonRejected:          "A provider refused the address as bad.",
	deliverylog.ReasonUnfit:             "No provider will take it.",
	deliverylog.ReasonSuppressed:        "The address is suppressed, here or at a provider.",
	deliverylog.ReasonExpired:           "Its time ran out.",
	deliverylog.ReasonAttemptsExhausted: "It used all its attempts.",
	deliverylog.ReasonUnanswered:        "Too many calls went unanswered.",
	deliverylog.ReasonHeld:              "A call ended with no verdict, and the message allows no second copy.",
	deliverylog.ReasonCanceled:          "It was withdrawn too late for some.",
	deliverylog.ReasonResolved:          "An operator settled it.",
	deliverylog.ReasonContentDropped:    "A provider dropped it after its content was deleted here, so it could not go to another.",
}

// outcomeWords and skipWords read on from a provider's name.
var (
	outcomeWords = map[string]string{
		providers.Accepted.String():     "accepted it",
		providers.Rejected.String():     "refused a recipient as a bad address",
		providers.Unfit.String():        "will not take this message",
		providers.AccountError.String(): "refused our key, account or credit",
		providers.Throttled.String():    "asked us to slow down",
		providers.Unavailable.String():  "was unavailable, and did not take it",
		providers.Unknown.String():      "gave no verdict, and may have taken it",
		"":                              "is being called",
	}
	skipWords = map[deliverylog.SkipReason]string{
		deliverylog.SkipUnfit:       "it cannot carry this message",
		deliverylog.SkipPaused:      "an operator had paused it",
		deliverylog.SkipCircuitOpen: "it had been failing, so its circuit was open",
		deliverylog.SkipResting:     "it had asked to be left alone",
		deliverylog.SkipStalled:     "it had stopped answering",
		deliverylog.SkipUnconfirmed: "it was accepting mail and delivering none",
		deliverylog.SkipFull:        "it had no free slot for too long",
		deliverylog.SkipLimit:       "one of its limits was spent",
		deliverylog.SkipBudget:      "its retry budget was spent",
	}
)

// step is one attempt, and what came just before and after it.
type step struct {
	wire.Attempt
	Verdict    string
	PassedOver []passedOver
	// Exceptions are the recipients that got a reply of their own.
	Exceptions []wire.AttemptRecipient
	Events     []wire.Event
}

type passedOver struct{ Provider, Why, Detail string }

func steps(m *wire.Message) []step {
	all := make([]step, len(m.Attempts))
	for i, a := range m.Attempts {
		s := step{Attempt: a, Verdict: outcomeWords[a.Outcome]}
		for _, skip := range a.Skipped {
			why := cmp.Or(skipWords[deliverylog.SkipReason(skip.Reason)], words(skip.Reason))
			s.PassedOver = append(s.PassedOver, passedOver{skip.Provider, why, skip.Detail})
		}
		s.Exceptions = slices.DeleteFunc(slices.Clone(a.Recipients), func(r wire.AttemptRecipient) bool {
			return r.Outcome == a.Outcome && (r.Detail == "" || r.Detail == a.Detail)
		})
		s.Events = slices.DeleteFunc(slices.Clone(m.Events), func(e wire.Event) bool { return e.Attempt != a.Number })
		all[i] = s
	}
	return all
}

func headline(m *wire.Message) string {
	reason, through := reasonWords[deliverylog.Reason(m.Reason)], strings.Join(takers(m), " and ")
	switch deliverylog.Status(m.Status) {
	case deliverylog.Queued:
		return wait(m)
	case deliverylog.Sending:
		return "A provider is being called now."
	case deliverylog.Sent:
		if recipientsAre(m, deliverylog.RecipientDelivered) == len(m.Recipients) {
			return "Delivered through " + through + "."
		}
		return "Handed over to " + through + "."
	case deliverylog.Partial:
		return "Handed over to " + through + " for some recipients, and not for others. " + reason
	case deliverylog.Uncertain:
		return "It may have gone out, and no further copy will. " + reason
	case deliverylog.Canceled:
		return "Withdrawn, and certainly not sent."
	default:
		return "Certainly not sent. " + reason
	}
}

func wait(m *wire.Message) string {
	var next string
	if !m.NextAttemptAt.IsZero() {
		next = " The next attempt is due " + ago(m.NextAttemptAt) + "."
	}
	switch deliverylog.WaitingFor(m.WaitingFor) {
	case deliverylog.WaitSendAt:
		return "Scheduled for " + clock(m.SendAt) + "."
	case deliverylog.WaitBackoff:
		return "No provider took it, so it waits before the next round." + next
	case deliverylog.WaitConfirmation:
		return "Waiting to learn whether the last attempt was taken, so that nobody gets it twice."
	default:
		return "Waiting for a provider that works and has room."
	}
}

// remarks says what the headline would hide. known is empty for a visitor who may not see providers.
func remarks(m *wire.Message, known []wire.Provider) (all []string) {
	add := func(applies bool, remark string) {
		if applies {
			all = append(all, remark)
		}
	}
	bounced := recipientsAre(m, deliverylog.RecipientBounced)
	add(bounced > 0, "It bounced for "+count(bounced, "recipient")+".")
	add(m.PossibleDuplicate, "A recipient may get more than one copy.")
	add(m.Unconfirmed, "The provider took it at a time when it was delivering nothing, and has not told its fate.")
	add(m.Status == string(deliverylog.Uncertain), "Look for it in the provider's own activity log, then resolve it.")
	for _, p := range known {
		awaited := slices.ContainsFunc(m.Recipients, func(r wire.Recipient) bool {
			return r.Provider == p.Name && r.Status == string(deliverylog.RecipientSent)
		})
		add(awaited && p.Tracked, "Delivery is tracked at "+p.Name+", which has not reported it yet.")
		add(awaited && !p.Tracked, "Delivery is not tracked at "+p.Name+": its events are not set up, so the story ends here.")
	}
	return all
}

// takers lists the providers that accepted a message.
func takers(m *wire.Message) (names []string) {
	for _, a := range m.Attempts {
		if a.Outcome == providers.Accepted.String() && !slices.Contains(names, a.Provider) {
			names = append(names, a.Provider)
		}
	}
	return names
}

func recipientsAre(m *wire.Message, status deliverylog.RecipientStatus) (n int) {
	for _, r := range m.Recipients {
		if r.Status == string(status) {
			n++
		}
	}
	return n
}
