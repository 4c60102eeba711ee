package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/mailover/mailover/internal/wire"
)

const suppressionsPath = "/v1/suppressions"

// Suppressions returns the newest entries that match the query, up to limit.
func (c *Client) Suppressions(ctx context.Context, query url.Values, limit int) (*wire.List[wire.Suppression], error) {
	return list[wire.Suppression](ctx, c, suppressionsPath, query, limit)
}

// Suppress adds entries, or in a dry run only has them checked.
func (c *Client) Suppress(ctx context.Context, entries []wire.SuppressionRequest, dryRun bool) (*wire.SuppressionsAdded, error) {
	path := suppressionsPath
	if dryRun {
		path += "?dry_run=true"
	}
	return change[wire.SuppressionsAdded](ctx, c, http.MethodPost, path, wire.SuppressionsRequest{Suppressions: entries})
}

// Lift removes those of an address's entries that match the query.
func (c *Client) Lift(ctx context.Context, address string, query url.Values) (*wire.SuppressionsLifted, error) {
	reply, _, err := call[wire.SuppressionsLifted](ctx, c, request{
		method: http.MethodDelete, path: suppressionsPath + "/" + url.PathEscape(address), query: query,
	})
	return reply, err
}
