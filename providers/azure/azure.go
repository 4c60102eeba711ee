// Package azure sends mail through the Email REST API of Azure Communication
// Services, signing each request with the resource's access key.
//
// Azure queues an operation and may fail it later, so an acceptance is
// provisional. The operation's id follows from the attempt's, so an attempt can
// be looked up even if its call ended in a timeout or a crash.
package azure

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/google/uuid"

	"github.com/mailover/mailover/email"
	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/adapt"
	"github.com/mailover/mailover/providers/internal/httpcall"
)

const (
	apiVersion = "?api-version=2025-09-01"

	maxRecipients = 50
	maxMegabytes  = 10
)

type sender struct {
	resource
	client *httpcall.Client
}

// New returns a Sender for one Communication Services resource. It also
// implements providers.Resolver, providers.Reporter and io.Closer.
func New(settings providers.Settings) (providers.Sender, error) {
	r, err := readSettings(settings)
	if err != nil {
		return nil, err
	}
	return &sender{resource: r, client: httpcall.NewClient(r.keyText)}, nil
}

func (s *sender) Fit(shape email.Shape) error {
	if len(shape.Recipients) > maxRecipients {
		return fmt.Errorf("takes at most %d recipients", maxRecipients)
	}
	return cmp.Or(httpcall.FitFields(shape, adapt.Scope{}), fitSize(shape.Size))
}

func fitSize(size int64) error {
	if size > maxMegabytes<<20 {
		return fmt.Errorf("takes at most %d MB, with attachments in base64", maxMegabytes)
	}
	return nil
}

func (s *sender) Send(ctx context.Context, req providers.Request) providers.Result {
	req, notes, err := httpcall.Prepare(s, adapt.Scope{}, req)
	if err != nil {
		return httpcall.Unfit(err)
	}
	d, err := compose(req, notes)
	if err != nil {
		return httpcall.Unfit(err)
	}
	post, err := s.request(ctx, http.MethodPost, "/emails:send", d.body)
	if err != nil {
		return httpcall.Unfit(err)
	}
	id := operationID(req.AttemptID)
	post.Header.Set("Content-Type", "application/json")
	post.Header.Set("Operation-Id", id)
	// Should a proxy repeat the request, these ask Azure not to run it again.
	post.Header.Set("Repeatability-Request-Id", id)
	post.Header.Set("Repeatability-First-Sent", post.Header.Get(dateHeader))

	result := interpretSend(s.client.Do(post), id, req, d.lists)
	result.Notes = d.notes
	return result
}

// Resolve builds the address itself and ignores Operation-Location, so that it
// never signs a request for another host.
func (s *sender) Resolve(ctx context.Context, req providers.Request) providers.Result {
	id := cmp.Or(req.ProviderMessageID, operationID(req.AttemptID))
	get, err := s.request(ctx, http.MethodGet, "/emails/operations/"+url.PathEscape(id), nil)
	if err != nil {
		return providers.Result{Reply: providers.Reply{Outcome: providers.Unknown, Detail: err.Error()}, ProviderMessageID: id}
	}
	result := interpretLookUp(s.client.Do(get), req.Recipients)
	result.ProviderMessageID = id
	return result
}

func (s *sender) Close() error { return s.client.Close() }

func (s *sender) request(ctx context.Context, method, path string, body []byte) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, method, s.endpoint+path+apiVersion, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "application/json")
	sign(req, body, s.key, time.Now())
	return req, nil
}

// operationID must never change: attempts stored by an older release are looked
// up by it. It has the form of a version 4 UUID, as Azure's own ids do.
func operationID(attemptID string) string {
	return uuid.NewHash(sha256.New(), uuid.Nil, []byte(attemptID), 4).String()
}
