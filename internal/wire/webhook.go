package wire

import (
	"encoding/json"
	"time"
)

// Webhook is one notification for one receiver.
type Webhook struct {
	ID       string          `json:"id" doc:"The webhook-id header of every try."`
	Receiver string          `json:"receiver" doc:"The receiver's URL, without the parts that can hold a secret."`
	Type     string          `json:"type"`
	Status   string          `json:"status" enum:"pending,delivered,failed"`
	Body     json.RawMessage `json:"body" doc:"The notification."`

	CreatedAt  time.Time `json:"created_at"`
	Tries      int       `json:"tries"`
	LastTryAt  time.Time `json:"last_try_at,omitzero"`
	LastStatus int       `json:"last_status,omitempty" doc:"The HTTP status of the last try, if it had a reply."`
	Error      string    `json:"error,omitempty" doc:"Why the last try had no reply, or why no more will be made."`
	NextTryAt  time.Time `json:"next_try_at,omitzero" doc:"The earliest that a pending webhook is next tried."`
}
