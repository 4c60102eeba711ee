package wire

import "time"

// MessageRequest is the body of POST /v1/messages, in its plainest form. The
// server also takes an address as an object, and a list of them as one string.
type MessageRequest struct {
	IdempotencyKey string `json:"idempotency_key,omitempty" doc:"Makes the submission safe to repeat. Outside a batch, the Idempotency-Key header does the same."`

	From    string   `json:"from"`
	To      []string `json:"to,omitempty"`
	Cc      []string `json:"cc,omitempty"`
	Bcc     []string `json:"bcc,omitempty"`
	ReplyTo []string `json:"reply_to,omitempty"`

	Subject     string            `json:"subject,omitempty"`
	Text        string            `json:"text,omitempty"`
	HTML        string            `json:"html,omitempty"`
	Attachments []Attachment      `json:"attachments,omitempty"`
	Headers     map[string]string `json:"headers,omitempty"`

	Tags     []string          `json:"tags,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`

	Urgency   string    `json:"urgency,omitempty" enum:"high,normal,low"`
	SendAt    time.Time `json:"send_at,omitzero" doc:"No call starts before this."`
	ExpiresAt time.Time `json:"expires_at,omitzero" doc:"No call starts after this."`
	OnUnknown string    `json:"on_unknown,omitempty" enum:"resend,hold"`
	Via       string    `json:"via,omitempty" doc:"The one provider to use. Needs the admin scope."`
}

// Attachment is a file carried by a message.
type Attachment struct {
	Filename    string `json:"filename,omitempty"`
	Content     []byte `json:"content"`
	ContentType string `json:"content_type,omitempty"`
	ContentID   string `json:"content_id,omitempty" doc:"Makes the file an inline part, which the HTML refers to as cid:content_id."`
}

// BatchRequest is the body of POST /v1/messages/batch.
type BatchRequest struct {
	Messages []MessageRequest `json:"messages"`
}

// RetryRequest is the optional body of POST /v1/messages/{id}/retry.
type RetryRequest struct {
	Force bool   `json:"force,omitempty" doc:"Resend mail that was or may have been sent."`
	Via   string `json:"via,omitempty" doc:"The one provider to use."`
}

// ResolveRequest is the body of POST /v1/messages/{id}/resolve.
type ResolveRequest struct {
	Status string `json:"status" enum:"sent,failed"`
}
