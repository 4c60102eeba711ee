package smtp2go

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/mailover/mailover/email"
	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/adapt"
	"github.com/mailover/mailover/providers/internal/httpcall"
)

const (
	version  = "/v3"
	sendPath = "/email/send"
	mimePath = "/email/mime"

	maxOfEachKind = 100
)

// regionURLs has the nearest region under "".
var regionURLs = map[string]string{
	"":   "https://api.smtp2go.com",
	"us": "https://us-api.smtp2go.com",
	"eu": "https://eu-api.smtp2go.com",
	"au": "https://au-api.smtp2go.com",
}

type apiOptions struct {
	APIKey string `yaml:"api_key"`
	Region string `yaml:"region"`
	URL    string `yaml:"url"`
}

// api sends over HTTPS, one request an attempt.
type api struct {
	reporter
	key, url string
	client   *httpcall.Client
}

func newAPI(settings providers.Settings, o apiOptions) (providers.Sender, error) {
	key := strings.TrimSpace(o.APIKey)
	if problem := httpcall.KeyProblem(key); problem != "" {
		return nil, settings.Invalid("api_key", problem+"; set it to an SMTP2GO key alone, starting with api-")
	}
	regional, known := regionURLs[strings.ToLower(strings.TrimSpace(o.Region))]
	if !known {
		return nil, settings.Invalid("region", "is not a region; use us, eu or au, or leave it out for the nearest")
	}
	base, err := httpcall.BaseURL(cmp.Or(o.URL, regional))
	if err != nil {
		return nil, settings.Invalid("url", err.Error())
	}
	base = strings.TrimSuffix(strings.TrimSuffix(base, sendPath), version)
	return &api{key: key, url: base + version, client: httpcall.NewClient(key)}, nil
}

func (a *api) Fit(shape email.Shape) error {
	for _, count := range httpcall.CountByKind(shape.Recipients) {
		if count > maxOfEachKind {
			return fmt.Errorf("takes at most %d recipients in each of To, Cc and Bcc", maxOfEachKind)
		}
	}
	if shape.Size > maxBytes {
		return fmt.Errorf("takes only messages of up to %d MB", maxBytes/1_000_000)
	}
	if goesAsMIME(shape) {
		shape.NeedsMIME, shape.EmptyAttachment = "", false
	} else if shape.NeedsMIME != "" {
		return fmt.Errorf("takes MIME only if its To and Cc are exactly its recipients, and the message %s", shape.NeedsMIME)
	}
	return cmp.Or(httpcall.FitTo(shape), httpcall.FitFields(shape, adapt.Scope{}))
}

// goesAsMIME reports whether a copy can take the route for MIME. That has no envelope:
// it sends to everyone in the headers, and to nobody else.
func goesAsMIME(shape email.Shape) bool {
	hidden := slices.ContainsFunc(shape.Recipients, func(r email.Recipient) bool { return r.Kind == email.Bcc })
	return shape.Raw && !hidden && shape.Shown == len(shape.Recipients) && shape.Size/3*4 < maxBytes
}

func (a *api) Send(ctx context.Context, req providers.Request) providers.Result {
	d, err := a.compose(req)
	if err != nil {
		return httpcall.Unfit(err)
	}
	resp, err := a.post(ctx, d.path, d.body)
	if err != nil {
		return httpcall.Unfit(err)
	}
	result := interpret(resp, req.Recipients)
	result.Notes = d.notes
	return result
}

func (a *api) post(ctx context.Context, path string, body []byte) (httpcall.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, a.url+path, bytes.NewReader(body))
	if err != nil {
		return httpcall.Response{}, err
	}
	req.Header.Set("X-Smtp2go-Api-Key", a.key)
	req.Header.Set("Content-Type", "application/json")
	return a.client.Do(req), nil
}

func (a *api) Close() error { return a.client.Close() }
