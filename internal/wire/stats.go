package wire

import (
	"time"
)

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
