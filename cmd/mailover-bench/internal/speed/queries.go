package speed

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mailover/mailover/internal/wire"
)

const (
	signInPath = "/ui/sign-in"

	// repeats is how often each query is made in a round.
	repeats    = 5
	queryLimit = 50 * time.Millisecond
)

// queryPaths have, for each filter, a value that all messages have, or one, or none.
// Names in braces stand for facts about an old message.
var queryPaths = slices.Concat(
	prefixed("/v1/messages?", "", "cursor={cursor}", "status=sent&cursor={cursor}", "since={time}", "until={time}",
		"status=sent", "status=failed", "status=queued", "reason=expired", "provider=sendgrid", "provider=absent",
		"tag="+keptTag, "tag=absent", "client=shop", "client=absent", "from="+sender, "from=absent@example.com",
		"recipient={recipient}", "recipient=absent@example.com", "recipient_status=sent", "recipient_status=bounced",
		"idempotency_key={key}", "provider_message_id={provider_id}",
		"possible_duplicate=true", "possible_duplicate=false", "unconfirmed=true", "unconfirmed=false",
		"client=shop&status=failed", "status=sent&tag=absent", "provider=sendgrid&status=failed", "from="+sender+"&recipient={recipient}"),
	prefixed("/v1/attempts", "", "?cursor={attempt_cursor}", "?since={time}", "?until={time}", "?provider=sendgrid", "?provider=absent",
		"?outcome=accepted", "?outcome=unknown", "?provider=sendgrid&outcome=unknown", "?message_id={id}", "/feed", "/feed?outcome=unknown"),
	prefixed("/v1/", "messages/{id}", "messages/{id}/content", "stats", "stats?since=30d", "providers"),
	prefixed("/ui", "", "/messages", "/messages?cursor={cursor}", "/messages?status=failed", "/messages?q={recipient}",
		"/messages?q=absent@example.com", "/messages/{id}"),
	[]string{"/metrics"},
)

func prefixed(prefix string, rests ...string) []string {
	return each(rests, func(rest string) string { return prefix + rest })
}

// reader makes the queries at one gateway.
type reader struct {
	*gateway
	facts *strings.Replacer
}

func (b *bench) withReader(ctx context.Context, arm string, k kept, use func(reader, *sink) error) error {
	return b.withSink(ctx, setup{arm: arm, database: k.database, settings: keepAll}, func(g *gateway, provider *sink) error {
		facts, err := g.factsAbout(ctx, min(k.messages, k.messages/10+10))
		if err != nil {
			return err
		}
		if _, err := g.call(ctx, http.MethodPost, signInPath, "key="+clientKey); err != nil {
			return err
		}
		return use(reader{g, facts}, provider)
	})
}

func (g *gateway) factsAbout(ctx context.Context, number int) (*strings.Replacer, error) {
	key := string(appendToken(nil, keptMail.seed, number))
	var found, older wire.List[wire.Message]
	if err := g.getJSON(ctx, "/v1/messages?idempotency_key="+key, &found); err != nil {
		return nil, err
	}
	if len(found.Data) != 1 || len(found.Data[0].Attempts) == 0 {
		return nil, fmt.Errorf("message %d is not in the log, or was not sent", number)
	}
	m := found.Data[0]
	then := m.Attempts[0].StartedAt.Add(time.Millisecond).Format(time.RFC3339Nano)
	var attempts wire.List[wire.Attempt]
	err := cmp.Or(g.getJSON(ctx, "/v1/messages?limit=1&until="+then, &older), g.getJSON(ctx, "/v1/attempts?limit=1&until="+then, &attempts))
	if err != nil {
		return nil, err
	}
	if older.NextCursor == nil || attempts.NextCursor == nil {
		return nil, fmt.Errorf("the log has no page before message %d", number)
	}
	return strings.NewReplacer("{id}", m.ID, "{key}", key, "{recipient}", m.Recipients[0].Email, "{time}", then,
		"{provider_id}", m.Attempts[0].ProviderMessageID, "{cursor}", *older.NextCursor, "{attempt_cursor}", *attempts.NextCursor), nil
}

func (r reader) time(ctx context.Context, path string) (time.Duration, error) {
	start := time.Now()
	_, err := r.get(ctx, r.facts.Replace(path))
	return time.Since(start), err
}

// queryResult has the medians for one path.
type queryResult struct {
	path  string
	took  time.Duration
	ratio float64
}

func (b *bench) queries(ctx context.Context) ([]figure, error) {
	small, err := b.keptLog(ctx, smallLog)
	if err != nil {
		return nil, err
	}
	large, err := b.keptLog(ctx, largeLog)
	if err != nil {
		return nil, err
	}
	var results []queryResult
	var intake waits
	err = b.withReader(ctx, "small", small, func(inSmall reader, _ *sink) error {
		return b.withReader(ctx, "large", large, func(inLarge reader, provider *sink) (err error) {
			if results, err = b.timeQueries(ctx, inSmall, inLarge); err != nil {
				return err
			}
			intake, err = submitWhileReading(ctx, inLarge, provider.expect(b.count(10*trickleRate)))
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	slowest := slices.MaxFunc(results, func(a, b queryResult) int { return cmp.Compare(a.took, b.took) })
	steepest := slices.MaxFunc(results, func(a, b queryResult) int { return cmp.Compare(a.ratio, b.ratio) })
	return []figure{
		timeFigure(fmt.Sprintf("The slowest of %d queries at %d, `%s`", len(results), large.messages, slowest.path), slowest.took, queryLimit),
		figuref(fmt.Sprintf("The most slowed against %d, `%s`", small.messages, steepest.path), "%.2f×", steepest.ratio).
			against("at most 2×", steepest.ratio <= 2),
		timeFigure("Time to a 202 while they run, p99", percentile(intake.toAnswer, 99), queryLimit),
	}, nil
}

func (b *bench) timeQueries(ctx context.Context, small, large reader) (results []queryResult, err error) {
	for _, path := range queryPaths {
		var times []time.Duration
		var ratios []float64
		for range b.Rounds * repeats {
			inSmall, smallErr := small.time(ctx, path)
			inLarge, largeErr := large.time(ctx, path)
			if err := cmp.Or(smallErr, largeErr); err != nil {
				return nil, err
			}
			times, ratios = append(times, inLarge), append(ratios, float64(inLarge)/float64(inSmall))
		}
		b.tell("%9s %6.2f× %s", millis(median(times)), median(ratios), path)
		results = append(results, queryResult{path, median(times), median(ratios)})
	}
	return results, nil
}

// submitWhileReading makes one query after another until the expected mail has come.
func submitWhileReading(ctx context.Context, r reader, expected *arrivals) (w waits, err error) {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		w, err = openLoop(ctx, r.address, newSeries(""), trickleRate, expected)
		return err
	})
	group.Go(func() error {
		for i := 0; expected.arrived() < len(expected.at); i++ {
			if _, err := r.time(ctx, queryPaths[i%len(queryPaths)]); err != nil {
				return err
			}
		}
		return nil
	})
	err = group.Wait()
	return w, err
}
