package email

// Shape is what a provider needs to know to say whether it can carry a
// message. It is small and stored with the message, so that a provider is
// chosen without reading the bodies. A field added later must mean "nothing
// special" when it is zero.
type Shape struct {
	// Size is about how many bytes the message takes on the wire, with
	// attachments in base64.
	Size int64 `json:"size"`
	// EmptyAttachment is set when a file has no bytes.
	EmptyAttachment bool `json:"empty_attachment,omitempty"`

	// From and Recipients are filled in for each call, because a resend goes to
	// fewer recipients than the first call did.
	From       Address     `json:"-"`
	Recipients []Recipient `json:"-"`
}

// Shape describes m, which has been normalized, with all its recipients.
func (m *Message) Shape() Shape {
	shape := Shape{Size: int64(m.size()), From: m.From, Recipients: m.Recipients()}
	for _, a := range m.Attachments {
		if len(a.Content) == 0 {
			shape.EmptyAttachment = true
		}
	}
	return shape
}

// size estimates the length of m.MIME() without building it, and errs high.
func (m *Message) size() int {
	const (
		frame    = 1024 // the fixed headers and the multipart wrappers
		perField = 24   // the punctuation around an address or a value
		perFile  = 192  // a part's boundary and fixed headers
	)
	size := frame + len(m.MessageID) + 2*len(m.Subject) + bodySize(m.Text) + bodySize(m.HTML)
	for _, list := range [][]Address{{m.From}, m.To, m.Cc, m.ReplyTo} {
		for _, a := range list {
			size += perField + 2*len(a.Name) + len(a.Email)
		}
	}
	for _, h := range m.Headers {
		size += perField + len(h.Name) + 2*len(h.Value)
	}
	for _, a := range m.Attachments {
		encoded := (len(a.Content) + 2) / 3 * 4
		size += perFile + 6*len(a.Filename) + len(a.ContentType) + len(a.ContentID) + encoded + encoded/76*len(crlf)
	}
	return size
}

// bodySize is the most that text takes in quoted-printable.
func bodySize(text string) int {
	size := len(text)
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '=' {
			size += 2
		}
	}
	return size + size/73*len("="+crlf)
}
