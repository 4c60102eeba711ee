package speed

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	// inbox ends every recipient's address, and the message's number comes before it.
	inbox = "@inbox.example.com"

	// stallTimeout is how long a sink may get nothing before the rest counts as lost.
	stallTimeout = time.Minute
)

// arrivals records when each of the messages numbered from 1 reached a sink.
type arrivals struct {
	epoch    time.Time
	complete chan struct{}

	mu sync.Mutex
	// at is the time since epoch, or 0 for a message that has not come.
	at                       []time.Duration
	count, copies, strangers int
}

func expect(messages int) *arrivals {
	return &arrivals{epoch: time.Now(), complete: make(chan struct{}), at: make([]time.Duration, messages)}
}

// numberIn returns the number of the first recipient in text, or 0.
func numberIn(text []byte) (number int) {
	for i, place := bytes.Index(text, []byte(inbox))-1, 1; i >= 0 && '0' <= text[i] && text[i] <= '9'; i, place = i-1, place*10 {
		number += int(text[i]-'0') * place
	}
	return number
}

func (a *arrivals) add(number int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case number < 1 || number > len(a.at):
		a.strangers++
	case a.at[number-1] != 0:
		a.copies++
	default:
		a.at[number-1] = time.Since(a.epoch)
		if a.count++; a.count == len(a.at) {
			close(a.complete)
		}
	}
}

func (a *arrivals) arrived() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.count
}

// wait returns once all have come.
func (a *arrivals) wait(ctx context.Context) error {
	for before := -1; before < a.arrived(); {
		before = a.arrived()
		select {
		case <-a.complete:
			return nil
		case <-time.After(stallTimeout):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return a.check()
}

// check is for when the sender has stopped, so that no copy can still come.
func (a *arrivals) check() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.count < len(a.at) || a.copies+a.strangers > 0 {
		return fmt.Errorf("of %d messages, %d never arrived; %d copies and %d that were not sent did",
			len(a.at), len(a.at)-a.count, a.copies, a.strangers)
	}
	return nil
}

// timeOf and last may be called once all have come.
func (a *arrivals) timeOf(number int) time.Time { return a.epoch.Add(a.at[number-1]) }

func (a *arrivals) last() time.Time { return a.epoch.Add(slices.Max(a.at)) }
