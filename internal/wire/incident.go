package wire

import (
	"cmp"
	"strconv"
	"strings"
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

// AttemptFeed is the reply to GET /v1/attempts/feed.
type AttemptFeed struct {
	Data       []Attempt `json:"data" doc:"Oldest first."`
	NextCursor string    `json:"next_cursor" doc:"The cursor of the next request."`
	More       bool      `json:"more" doc:"The next request should be made at once."`
}

// Stats is the reply to GET /v1/stats.
type Stats struct {
	Since       time.Time      `json:"since"`
	Until       time.Time      `json:"until"`
	StepSeconds int            `json:"step_seconds"`
	Queue       QueueStats     `json:"queue"`
	Messages    map[string]int `json:"messages" doc:"All those in the log now, by status."`
	Attempts    AttemptCounts  `json:"attempts" doc:"The sum of the buckets."`
	Buckets     []Bucket       `json:"buckets" doc:"One for every step, the earliest first."`
}

// QueueStats is the queue as it stands.
type QueueStats struct {
	Depth      int     `json:"depth"`
	AgeSeconds float64 `json:"age_seconds" doc:"How long the oldest queued message has been ready to go."`
}

// Bucket counts the attempts that ended in one step.
type Bucket struct {
	Start    time.Time     `json:"start"`
	Attempts AttemptCounts `json:"attempts" doc:"By provider and outcome."`
}

// AttemptCounts are by provider and then by outcome, with no entry for none.
type AttemptCounts map[string]map[string]int

// Add counts n more attempts.
func (c AttemptCounts) Add(provider, outcome string, n int) {
	if c[provider] == nil {
		c[provider] = map[string]int{}
	}
	c[provider][outcome] += n
}

// ParseDuration reads what time.ParseDuration does, whole days such as 7d, and 1d12h.
func ParseDuration(text string) (time.Duration, bool) {
	text = strings.ToLower(strings.TrimSpace(text))
	var days uint64
	if count, rest, found := strings.Cut(text, "d"); found {
		var err error
		if days, err = strconv.ParseUint(count, 10, 16); err != nil {
			return 0, false
		}
		text = cmp.Or(rest, "0")
	}
	d, err := time.ParseDuration(text)
	total := time.Duration(days)*24*time.Hour + d
	return total, err == nil && d >= 0 && total >= 0
}
