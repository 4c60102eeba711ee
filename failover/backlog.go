package failover

import (
	"errors"
	"sync"

	"github.com/mailover/mailover/deliverylog"
)

// Refusals for want of room.
var (
	ErrQueueFull  = errors.New("the queue is full")
	ErrClientFull = errors.New("the client has as many unfinished messages as it may")
)

// backlog counts unfinished mail, so that bounding it costs no query.
type backlog struct {
	mu       sync.Mutex
	byClient map[string]int
	total    int
	sending  int
}

func (b *backlog) reset(queued map[string]int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.byClient, b.total, b.sending = map[string]int{}, 0, 0
	for client, n := range queued {
		b.add(client, n)
	}
}

func (b *backlog) add(client string, n int) {
	if b.byClient == nil {
		b.byClient = map[string]int{}
	}
	b.byClient[client] += n
	b.total += n
}

// reserve counts a new message before it is stored, so that simultaneous
// submissions cannot overshoot. A bound of zero is no bound.
func (b *backlog) reserve(client string, clientBound, bound int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case clientBound > 0 && b.byClient[client] >= clientBound:
		return ErrClientFull
	case bound > 0 && b.total >= bound:
		return ErrQueueFull
	}
	b.add(client, 1)
	return nil
}

func (b *backlog) release(client string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.add(client, -1)
}

// move counts a stored change to a message.
func (b *backlog) move(before, after *deliverylog.Message) {
	b.mu.Lock()
	defer b.mu.Unlock()
	count := func(m *deliverylog.Message, n int) {
		if !m.Status.Ended() {
			b.add(m.Client, n)
		}
		if m.Status == deliverylog.Sending {
			b.sending += n
		}
	}
	count(before, -1)
	count(after, 1)
}

// Queued counts the messages that are waiting.
func (l *Loop) Queued() int {
	l.backlog.mu.Lock()
	defer l.backlog.mu.Unlock()
	return max(0, l.backlog.total-l.backlog.sending)
}
