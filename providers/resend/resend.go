// Package resend sends mail through Resend's HTTP API.
//
// Each Send is one request, whose idempotency key is the attempt's id. The same
// attempt always gives the same bytes, so a call that got no verdict can be
// repeated without a second copy.
package resend

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/mailover/mailover/email"
	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/adapt"
	"github.com/mailover/mailover/providers/internal/httpcall"
)

const (
	defaultURL = "https://api.resend.com"
	sendPath   = "/emails"

	maxTo        = 50
	maxMegabytes = 40
)

type options struct {
	APIKey string `yaml:"api_key"`
	URL    string `yaml:"url"`
}

type sender struct {
	options options
	client  *httpcall.Client
}

// New returns a Sender for one Resend team. It also implements providers.Repeater,
// providers.Checker, providers.Reporter and io.Closer.
func New(settings providers.Settings) (providers.Sender, error) {
	o := options{URL: defaultURL}
	if err := settings.Decode(&o); err != nil {
		return nil, err
	}
	o.APIKey = strings.TrimSpace(o.APIKey)
	if problem := httpcall.KeyProblem(o.APIKey); problem != "" {
		return nil, settings.Invalid("api_key", problem+"; set it to a Resend key alone, starting with re_")
	}
	base, err := httpcall.BaseURL(o.URL)
	if err != nil {
		return nil, settings.Invalid("url", err.Error())
	}
	o.URL = strings.TrimSuffix(base, sendPath)
	return &sender{options: o, client: httpcall.NewClient(o.APIKey)}, nil
}

func (s *sender) Fit(shape email.Shape) error {
	switch {
	case httpcall.CountByKind(shape.Recipients)[email.To] > maxTo:
		return fmt.Errorf("takes at most %d recipients in To", maxTo)
	case shape.Size > maxMegabytes*1e6:
		return fmt.Errorf("takes only messages of up to %d MB", maxMegabytes)
	}
	if err := cmp.Or(httpcall.FitTo(shape), httpcall.FitFields(shape, adapt.Scope{})); err != nil || !shape.MisnamedAttachment {
		return err
	}
	// Resend would accept such a message and then lose it, with no event.
	return errors.New("cannot carry an attachment whose extension contradicts its media type")
}

func (s *sender) Send(ctx context.Context, req providers.Request) providers.Result {
	req, notes, err := httpcall.Prepare(s, adapt.Scope{}, req)
	if err != nil {
		return httpcall.Unfit(err)
	}
	body, err := httpcall.JSON(compose(req, &notes))
	if err != nil {
		return httpcall.Unfit(err)
	}
	post, err := s.newRequest(ctx, http.MethodPost, sendPath, body)
	if err != nil {
		return httpcall.Unfit(err)
	}
	post.Header.Set("Content-Type", "application/json")
	post.Header.Set("Idempotency-Key", req.AttemptID)

	result := interpret(s.client.Do(post))
	result.Notes = notes
	return result
}

// Repeat relies on Resend answering a known key and body with its first reply.
func (s *sender) Repeat(ctx context.Context, req providers.Request) providers.Result {
	return s.Send(ctx, req)
}

func (s *sender) newRequest(ctx context.Context, method, path string, body []byte) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, method, s.options.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+s.options.APIKey)
	req.Header.Set("User-Agent", "Mailover") // Resend refuses a request that has none
	return req, nil
}

func (s *sender) Close() error { return s.client.Close() }
