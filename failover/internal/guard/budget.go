package guard

import "time"

const (
	maxTokens = 20
	// tokenEvery keeps retries moving when there are no first calls to earn any.
	tokenEvery = time.Second
)

// budget bounds repeat calls, so that retries cannot multiply the load on a
// provider that is already in trouble.
type budget struct {
	tokens float64
	asOf   time.Time
}

func (b *budget) at(now time.Time) float64 {
	return min(b.tokens+float64(max(0, now.Sub(b.asOf)))/float64(tokenEvery), maxTokens)
}

func (b *budget) add(tokens float64, now time.Time) {
	b.tokens = min(b.at(now)+tokens, maxTokens)
	if now.After(b.asOf) {
		b.asOf = now
	}
}

// tokenAt returns when there will be a whole token, which is now if there is one.
func (b *budget) tokenAt(now time.Time) time.Time {
	return now.Add(time.Duration(max(0, 1-b.at(now)) * float64(tokenEvery)))
}
