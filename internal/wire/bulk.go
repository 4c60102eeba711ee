package wire

import (
	"time"
)

// BulkCancelRequest is the body of POST /v1/messages/cancel.
type BulkCancelRequest struct {
	Filter map[string]string `json:"filter" doc:"One or more of the filters of GET /v1/messages, none of them empty."`
	DryRun bool              `json:"dry_run,omitempty" doc:"Count, and change nothing."`
}

// BulkRetryRequest is the body of POST /v1/messages/retry.
type BulkRetryRequest struct {
	BulkCancelRequest
	RetryRequest
}

// BulkResult is what a bulk action did or, in a dry run, would do.
type BulkResult struct {
	Matched int       `json:"matched"`
	Changed int       `json:"changed"`
	Skipped int       `json:"skipped" doc:"Matches whose state did not allow the action."`
	DryRun  bool      `json:"dry_run"`
	Until   time.Time `json:"until" doc:"Mail submitted from then on was left alone. As a filter, it keeps a later run to the same mail."`
}
