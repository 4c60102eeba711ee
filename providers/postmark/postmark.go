// Package postmark sends mail through Postmark's Email API.
//
// Each Send is one request. Postmark has no idempotency key, so a call that gets
// no verdict stays Unknown; the message and attempt ids travel as metadata, which
// Postmark repeats in its events.
package postmark

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/mailover/mailover/email"
	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/adapt"
	"github.com/mailover/mailover/providers/internal/httpcall"
)

const (
	defaultURL    = "https://api.postmarkapp.com"
	defaultStream = "outbound"
	sendPath      = "/email"

	// With testToken Postmark accepts all mail and sends none.
	testToken = "POSTMARK_API_TEST"

	maxRecipients    = 50
	maxMegabytes     = 10
	maxBodyMegabytes = 5
)

// scope is the settings of a message that are passed on: none.
var scope adapt.Scope

type options struct {
	APIKey        string `yaml:"api_key"`
	URL           string `yaml:"url"`
	MessageStream string `yaml:"message_stream"`
	Tracking      bool   `yaml:"tracking"`
}

type sender struct {
	options options
	client  *httpcall.Client
}

// New returns a Sender for one message stream of a Postmark server. It also
// implements providers.Checker, providers.Reporter and io.Closer.
func New(settings providers.Settings) (providers.Sender, error) {
	o := options{URL: defaultURL}
	err := settings.Decode(&o)
	if err != nil {
		return nil, err
	}
	o.APIKey = strings.TrimSpace(o.APIKey)
	if problem := httpcall.KeyProblem(o.APIKey); problem != "" {
		return nil, settings.Invalid("api_key", problem+"; set it to a Postmark server's API token")
	}
	if strings.EqualFold(o.APIKey, testToken) {
		return nil, settings.Invalid("api_key", "is Postmark's test token, with which mail is accepted and never sent; "+
			"set it to a server's API token, or try Mailover with serve --sandbox")
	}
	if o.URL, err = httpcall.BaseURL(o.URL); err != nil {
		return nil, settings.Invalid("url", err.Error())
	}
	o.URL, o.MessageStream = strings.TrimSuffix(o.URL, sendPath), cmp.Or(strings.TrimSpace(o.MessageStream), defaultStream)
	return &sender{options: o, client: httpcall.NewClient(o.APIKey)}, nil
}

func (s *sender) Fit(shape email.Shape) error {
	switch {
	case len(shape.Recipients) > maxRecipients:
		return fmt.Errorf("takes at most %d recipients", maxRecipients)
	case shape.Size > maxMegabytes<<20:
		return fmt.Errorf("takes messages of at most %d MB", maxMegabytes)
	case shape.LongestBody > maxBodyMegabytes<<20:
		return fmt.Errorf("takes at most %d MB of text, and as much of HTML", maxBodyMegabytes)
	}
	return httpcall.FitFields(shape, scope)
}

func (s *sender) Send(ctx context.Context, req providers.Request) providers.Result {
	req, notes, err := httpcall.Prepare(s, scope, req)
	if err != nil {
		return httpcall.Unfit(err)
	}
	body, err := httpcall.JSON(compose(req, s.options, &notes))
	if err != nil {
		return httpcall.Unfit(err)
	}
	resp, err := s.call(ctx, http.MethodPost, sendPath, body)
	if err != nil {
		return httpcall.Unfit(err)
	}
	result := interpret(resp, req.Recipients)
	result.Notes = append(notes, result.Notes...)
	return result
}

func (s *sender) call(ctx context.Context, method, path string, body []byte) (httpcall.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, s.options.URL+path, bytes.NewReader(body))
	if err != nil {
		return httpcall.Response{}, err
	}
	req.Header.Set("X-Postmark-Server-Token", s.options.APIKey)
	req.Header.Set("Accept", "application/json")
	req.Header.Set("Content-Type", "application/json")
	return s.client.Do(req), nil
}

func (s *sender) Close() error { return s.client.Close() }
