package failover

import "sync"

// inHand has the messages for which this process holds a permit, a call or a verdict.
// A stop waits for them, and recovery leaves them alone.
type inHand struct {
	mu     sync.Mutex
	held   map[string]int
	closed bool
	all    sync.WaitGroup
}

// hold comes before the commit of a claim. It fails once the loop has stopped.
func (h *inHand) hold(id string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return false
	}
	if h.held == nil {
		h.held = map[string]int{}
	}
	h.held[id]++
	h.all.Add(1)
	return true
}

func (h *inHand) release(id string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.held[id]--; h.held[id] == 0 {
		delete(h.held, id)
	}
	h.all.Done()
}

func (h *inHand) has(id string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.held[id] > 0
}

// close takes no more, and waits for those in hand.
func (h *inHand) close() {
	h.mu.Lock()
	h.closed = true
	h.mu.Unlock()
	h.all.Wait()
}
