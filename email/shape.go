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
