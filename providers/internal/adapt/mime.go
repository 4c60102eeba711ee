package adapt

import "github.com/mailover/mailover/email"

// Recoded is the note for a message that MIMEFor had to change.
const Recoded = "a part with long lines or bytes that the provider cannot take got a new transfer encoding"

// MIME writes m for an API that takes MIME but no envelope sender.
func (n *Notes) MIME(m *email.Message, eightBit bool) []byte {
	if m.Raw != nil && email.Fold(m.Raw.Sender) != email.Fold(m.From.Email) {
		n.Add("the envelope sender was not kept: bounces go to the provider")
	}
	data, recoded := m.MIMEFor(eightBit)
	if recoded {
		n.Add(Recoded)
	}
	return data
}
