package intake

import (
	"fmt"
	"sync"
	"time"

	"github.com/mailover/mailover/config"
)

// RateError is a message that would take its client past its rate.
type RateError struct {
	Rate config.Limit
	// Wait is how long until the client may submit another.
	Wait time.Duration
}

func (e *RateError) Error() string {
	return fmt.Sprintf("the client is past its rate of %s", e.Rate)
}

// rates has a token bucket for each client, by name, so that it outlives a reload.
type rates struct {
	mu      sync.Mutex
	buckets map[string]*bucket
}

// bucket holds one period's worth of messages at most, and fills evenly.
type bucket struct {
	tokens float64
	at     time.Time
}

func (r *rates) take(client config.Client) error {
	if client.Rate.Count == 0 {
		return nil
	}
	size, interval := float64(client.Rate.Count), float64(client.Rate.Period.Duration())/float64(client.Rate.Count)
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	b := r.buckets[client.Name]
	if b == nil {
		b = &bucket{tokens: size, at: now}
		r.buckets[client.Name] = b
	}
	b.tokens, b.at = min(size, b.tokens+float64(now.Sub(b.at))/interval), now
	if b.tokens < 1 {
		return &RateError{Rate: client.Rate, Wait: time.Duration((1 - b.tokens) * interval)}
	}
	b.tokens--
	return nil
}

// refund undoes a take.
func (r *rates) refund(client config.Client) {
	if client.Rate.Count == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.buckets[client.Name].tokens++
}
