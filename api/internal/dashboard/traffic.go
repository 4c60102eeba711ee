package dashboard

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mailover/mailover/internal/wire"
)

const (
	trafficLife = 5 * time.Minute
	// meanGap lies between two test messages, on average.
	meanGap = 125 * time.Millisecond
)

// traffic submits test mail in the sandbox, one message at a time.
type traffic struct {
	order atomic.Pointer[trafficOrder]
	wake  chan struct{}
}

type trafficOrder struct {
	as    caller
	until time.Time
}

func newTraffic() *traffic { return &traffic{wake: make(chan struct{}, 1)} }

// start replaces any earlier order, so that a second click adds no load.
func (t *traffic) start(as caller) {
	t.order.Store(&trafficOrder{as, time.Now().Add(trafficLife)})
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

func (t *traffic) stop() { t.order.Store(nil) }

// left is zero while no traffic is being sent.
func (t *traffic) left() time.Duration {
	if order := t.order.Load(); order != nil {
		return max(0, time.Until(order.until))
	}
	return 0
}

func (t *traffic) run(ctx context.Context) {
	for n := 1; ; {
		var next <-chan time.Time
		if order := t.order.Load(); order != nil && time.Now().Before(order.until) {
			// A refusal, as from a full queue, only leaves a gap in the chart.
			_ = order.as.call(ctx, http.MethodPost, apiMessages, testMessage(n), nil)
			next, n = time.After(rand.N(2*meanGap)), n+1
		}
		select {
		case <-next:
		case <-t.wake:
		case <-ctx.Done():
			return
		}
	}
}

// testMessage now and then has a recipient that bounces. It has none that is refused,
// since dead letters would look like mail that the failover had lost.
func testMessage(n int) wire.MessageRequest {
	names := []string{"Ann", "Bo", "Carmen", "Dev", "Emeka", "Fumiko", "Gus"}
	kinds := []struct{ tag, subject, text string }{
		{"receipt", fmt.Sprintf("Your order #%d", 1000+n), "Thank you for your order."},
		{"reset", "Reset your password", "Choose a new password within the hour."},
		{"shipping", "Your parcel is on its way", "It should reach you tomorrow."},
	}
	name, kind := names[n%len(names)], kinds[n%len(kinds)]
	local := strings.ToLower(name)
	if n%500 == 80 {
		local = fmt.Sprintf("bounce+%d", rand.N(1_000_000))
	}
	return wire.MessageRequest{
		From: "Example Shop <shop@example.com>", To: []string{name + " <" + local + "@example.com>"},
		Subject: kind.subject, Tags: []string{kind.tag}, Text: "Hello " + name + ",\n\n" + kind.text + "\n",
		HTML: `<body style="font-family: sans-serif; margin: 2em"><h2>Hello ` + name + ",</h2><p>" + kind.text + "</p></body>",
	}
}
