package quiet

import (
	"sync"
	"time"
)

// Seldom spaces out lines that would otherwise come with every request. Its zero
// value is ready for concurrent use.
type Seldom struct {
	mu       sync.Mutex
	loggedAt map[string]time.Time
}

// Due reports whether to log a line of some kind, which it does once in each gap.
// The kind must be one of a fixed set.
func (s *Seldom) Due(kind string, gap time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.loggedAt[kind]) < gap {
		return false
	}
	if s.loggedAt == nil {
		s.loggedAt = map[string]time.Time{}
	}
	s.loggedAt[kind] = time.Now()
	return true
}
