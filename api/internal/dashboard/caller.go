package dashboard

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	"github.com/mailover/mailover/api/internal/origin"
	"github.com/mailover/mailover/internal/wire"
)

// caller calls the API in memory, with one client's key.
type caller struct {
	api http.Handler
	key string
}

// call sends body, unless it is nil, as JSON, and decodes the answer into reply,
// unless that is nil. A refusal is a *wire.Problem.
func (c caller) call(ctx context.Context, method, target string, body, reply any) error {
	var sent bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&sent).Encode(body); err != nil {
			return err
		}
	}
	r, err := http.NewRequestWithContext(ctx, method, target, &sent)
	if err != nil {
		return err
	}
	r.Header.Set("Authorization", "Bearer "+c.key)
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set(wire.HeaderRequestID, origin.Of(ctx).RequestID)

	got := answer{header: http.Header{}, status: http.StatusOK}
	c.api.ServeHTTP(&got, r)
	if got.status >= http.StatusBadRequest {
		var p wire.Problem
		if err := json.Unmarshal(got.Bytes(), &p); err != nil {
			return fmt.Errorf("read a refusal with status %d: %w", got.status, err)
		}
		return &p
	}
	if reply == nil {
		return nil
	}
	return json.Unmarshal(got.Bytes(), reply)
}

// answer is a reply that is kept in memory.
type answer struct {
	bytes.Buffer
	header http.Header
	status int
}

func (a *answer) Header() http.Header    { return a.header }
func (a *answer) WriteHeader(status int) { a.status = status }

// get reads a T from the API, as the visitor.
func get[T any](v *visit, path string, query url.Values) (reply T, err error) {
	err = v.api.call(v.r.Context(), http.MethodGet, link(path, query), nil, &reply)
	return reply, err
}

func (v *visit) post(path string, body, reply any) error {
	return v.api.call(v.r.Context(), http.MethodPost, path, body, reply)
}

func link(path string, query url.Values) string {
	if len(query) == 0 {
		return path
	}
	return path + "?" + query.Encode()
}
