package client

import (
	"context"
	"net/http"
	"net/url"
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

// Stats returns counts of attempts and messages.
func (c *Client) Stats(ctx context.Context, query url.Values) (*wire.Stats, error) {
	return get[wire.Stats](ctx, c, "/v1/stats", query)
}

// AttemptFeed returns the next attempts to have ended or been revised.
func (c *Client) AttemptFeed(ctx context.Context, query url.Values) (*wire.AttemptFeed, error) {
	return get[wire.AttemptFeed](ctx, c, "/v1/attempts/feed", query)
}
