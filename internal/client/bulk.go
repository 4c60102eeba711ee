package client

import (
	"context"
	"net/http"
	"time"

	"github.com/mailover/mailover/internal/wire"
)

// bulkTimeout leaves room for an action on a full queue.
const bulkTimeout = time.Hour

// RetryAll starts afresh the ended messages that match a filter.
func (c *Client) RetryAll(ctx context.Context, r wire.BulkRetryRequest) (*wire.BulkResult, error) {
	return change[wire.BulkResult](ctx, c.patient(), http.MethodPost, "/v1/messages/retry", r)
}

// CancelAll withdraws the queued messages that match a filter.
func (c *Client) CancelAll(ctx context.Context, r wire.BulkCancelRequest) (*wire.BulkResult, error) {
	return change[wire.BulkResult](ctx, c.patient(), http.MethodPost, "/v1/messages/cancel", r)
}

func (c *Client) patient() *Client {
	patient := New(c.base, c.key)
	patient.http.Timeout = bulkTimeout
	return patient
}
