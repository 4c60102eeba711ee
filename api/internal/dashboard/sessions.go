package dashboard

import (
	"crypto/rand"
	"crypto/sha256"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	sessionLife = 12 * time.Hour
	// maxSessions is for each client, so that none can crowd out another's.
	maxSessions = 100
)

// session is one browser's sign-in.
type session struct {
	// hash is that of the cookie's token, so that the time a look-up takes says
	// nothing about any token.
	hash        [sha256.Size]byte
	client, key string
	expires     time.Time
	// notice is shown on the next page, once.
	notice atomic.Pointer[notice]
}

// sessions are kept in memory, so a restart ends them all.
type sessions struct {
	mu  sync.Mutex
	all []*session // oldest first
}

// begin returns the token of a new session.
func (s *sessions) begin(client, key string) string {
	token, now := rand.Text(), time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = slices.DeleteFunc(s.all, func(old *session) bool { return !now.Before(old.expires) })
	held := 0
	for i, old := range slices.Backward(s.all) {
		if old.client != client {
			continue
		}
		if held++; held == maxSessions {
			s.all = slices.Delete(s.all, i, i+1)
			break
		}
	}
	s.all = append(s.all, &session{hash: sha256.Sum256([]byte(token)), client: client, key: key, expires: now.Add(sessionLife)})
	return token
}

// find returns nil if the token's session has ended, or never began.
func (s *sessions) find(token string) *session {
	hash := sha256.Sum256([]byte(token))
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, found := range s.all {
		if found.hash == hash && time.Now().Before(found.expires) {
			return found
		}
	}
	return nil
}

func (s *sessions) end(ended *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = slices.DeleteFunc(s.all, func(other *session) bool { return other == ended })
}
