package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/mailover/mailover/internal/wire"
)

// Erase takes a recipient's address and mail out of the log.
func (c *Client) Erase(ctx context.Context, address string) (*wire.Erasure, error) {
	return change[wire.Erasure](ctx, c, http.MethodDelete, "/v1/recipients/"+url.PathEscape(address), nil)
}
