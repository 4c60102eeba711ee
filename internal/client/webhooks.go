package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/mailover/mailover/internal/wire"
)

// Webhooks returns the newest webhooks that match the query, up to limit.
func (c *Client) Webhooks(ctx context.Context, query url.Values, limit int) (*wire.List[wire.Webhook], error) {
	return list[wire.Webhook](ctx, c, "/v1/webhooks", query, limit)
}

// RetryWebhook makes a pending or failed webhook due now.
func (c *Client) RetryWebhook(ctx context.Context, id string) (*wire.Webhook, error) {
	return change[wire.Webhook](ctx, c, http.MethodPost, "/v1/webhooks/"+url.PathEscape(id)+"/retry", nil)
}
