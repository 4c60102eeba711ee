package main

import (
	"context"
	"net/http"
	"time"

	"github.com/mailover/mailover/internal/sandbox"
)

const plainTries = 3

// plainSender is what a service does without a gateway: it calls SendGrid, up to
// three times, with no bound on calls at once and no budget for retries. Mail
// that it gives up on is lost.
func plainSender(sendGrid *sandbox.StandIn, timeout time.Duration) sendFunc {
	type object map[string]any
	settings, client := sendGrid.Settings(), newHTTPClient(timeout)
	return func(ctx context.Context, m mail) error {
		send := call{method: http.MethodPost, url: settings["url"] + "/v3/mail/send", bearer: settings["api_key"], in: object{
			"from":             object{"email": m.From},
			"personalizations": []object{{"to": []object{{"email": m.To}}}},
			"subject":          m.Subject,
			"content":          []object{{"type": "text/plain", "value": m.Text}},
		}}
		for range plainTries {
			if send.do(ctx, client) == nil {
				break
			}
		}
		return nil
	}
}

// compare adds up a plain sender's run, once the provider has finished with it.
func (s *stage) compare(ctx context.Context, arm string) row {
	eventually(ctx, drainTimeout, s.idle)
	return row{arm: arm, tally: s.ledger.tally(s.ledger.entries(), nil), comparison: true}
}
