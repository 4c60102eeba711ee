package deliverylog

import (
	"maps"
	"slices"
	"strconv"

	"github.com/mailover/mailover/email"
	"github.com/mailover/mailover/providers"
)

// erasure says who has been erased from a message, if anyone.
type erasure string

const (
	erasedRecipient erasure = "recipient"
	erasedSender    erasure = "sender" // a recipient who also sent it, and whose From is needed to the end
)

// erasedAddress stands where an erased one stood. No such domain can exist (RFC 2606).
func erasedAddress(name string) string { return name + "@erased.invalid" }

// Erased reports whether one of the message's recipients has been erased.
func (m *Message) Erased() bool { return m.erasure != "" }

// forNobody reports whether all of them have.
func (m *Message) forNobody() bool {
	return m.Erased() && !slices.ContainsFunc(m.Recipients, func(r Recipient) bool { return !r.erased })
}

// Erase takes a person off a message, in any state. No further call is made for them.
// Once the message has ended its content is spare, as is its record if it is for
// nobody else.
type Erase struct{ Person Person }

func (e Erase) apply(c *Change) error {
	m, p := c.After, e.Person
	i := slices.IndexFunc(m.Recipients, func(r Recipient) bool { return !r.erased && p.is(r.Email) })
	if i < 0 {
		return illegal("the message is not for this address")
	}
	r := &m.Recipients[i]
	was := r.Email
	r.Address, r.erased = email.Address{Email: erasedAddress("recipient-" + strconv.Itoa(i+1))}, true
	for j := range m.Attempts {
		a := &m.Attempts[j]
		a.redact(p.Redact)
		a.Events = slices.DeleteFunc(a.Events, func(e Event) bool { return e.Recipient == was })
		if k := slices.IndexFunc(a.Recipients, func(to AttemptRecipient) bool { return to.Email == was }); k >= 0 {
			a.Recipients[k].Email, a.Recipients[k].Detail = r.Email, ""
		}
		c.touch(a)
	}

	if p.is(m.From.Email) {
		m.erasure = erasedSender
	} else if !m.Erased() {
		m.erasure = erasedRecipient
	}
	m.From.Name, m.headerID = p.scrub(m.From.Name), p.scrub(m.headerID)
	labels{&m.IdempotencyKey, &m.Tags, &m.Metadata}.redact(p.scrub)
	if m.forNobody() {
		m.IdempotencyKey, m.Tags, m.Metadata = "", nil, nil
		if !m.Status.Ended() {
			m.stopped = ReasonCanceled
		}
	}
	if m.ContentDropped() {
		m.dropTraces(true)
	}
	c.rewrites = true
	return nil
}

// readdress gives the replies for those who were erased during a call to what stands
// in their place. Which gets which cannot be known, and changes nothing.
func (m *Message) readdress(a *Attempt, result providers.Result) providers.Result {
	if !m.Erased() {
		return result
	}
	orphans, replies := maps.Clone(result.Recipients), map[string]providers.Reply{}
	for _, to := range a.Recipients {
		if reply, named := orphans[to.Email]; named {
			replies[to.Email] = reply
			delete(orphans, to.Email)
		}
	}
	left := slices.Sorted(maps.Keys(orphans))
	for _, r := range m.Recipients {
		if r.erased && len(left) > 0 && slices.ContainsFunc(a.Recipients, func(to AttemptRecipient) bool { return to.Email == r.Email }) {
			replies[r.Email], left = providers.Reply{Outcome: orphans[left[0]].Outcome, Code: orphans[left[0]].Code}, left[1:]
		}
	}
	result.Recipients = replies
	return result
}

// rewrite stores the changes to what is otherwise written once.
func (t *tx) rewrite(before, m *Message) {
	t.deleted = true
	if !m.Erased() {
		t.exec(`UPDATE messages SET subject = ?, fingerprint = ? WHERE id = ?`, m.Subject, m.Fingerprint, m.ID)
	} else {
		t.exec(`UPDATE messages SET `+assign(messageColumns+", from_folded")+` WHERE id = ?`, append(m.fields(), email.Fold(m.From.Email), m.ID)...)
		t.untag(before)
		t.tag(m)
	}
	if m.ContentDropped() {
		t.exec(`DELETE FROM contents WHERE message_id = ?`, m.ID)
	}
	for i, r := range m.Recipients {
		if r.erased && !before.Recipients[i].erased {
			t.exec(`UPDATE recipients SET name = '', email = ?, folded = '' WHERE message_id = ? AND position = ?`, r.Email, m.ID, i)
		}
	}
	for i := range before.Attempts {
		if a := &m.Attempts[i]; !slices.Equal(a.Skipped, before.Attempts[i].Skipped) {
			t.exec(`UPDATE attempts SET skipped = ? WHERE message_id = ? AND number = ?`, asJSON(&a.Skipped), m.ID, a.Number)
		}
	}
}
