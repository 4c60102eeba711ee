package test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/mailover/mailover/internal/wire"
)

// mailTo returns a message, for ann@example.com unless it names others.
func mailTo(subject string, to ...string) wire.MessageRequest {
	if len(to) == 0 {
		to = []string{"ann@example.com"}
	}
	return wire.MessageRequest{From: "shop@example.com", To: to, Subject: subject, Text: "Hello."}
}

// call makes a request and decodes its reply. Any goroutine may use it.
func (g *gateway) call(method, path string, header http.Header, body, reply any) (http.Header, error) {
	var data []byte
	if body != nil {
		data, _ = json.Marshal(body) // The API's own types always encode.
	}
	req, err := http.NewRequestWithContext(g.t.Context(), method, g.url+path, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	if header != nil {
		req.Header = header
	}
	req.Header.Set("Authorization", "Bearer "+g.key)
	req.Header.Set("Content-Type", "application/json")
	resp, err := g.http.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if data, err = io.ReadAll(resp.Body); err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusAccepted {
		return nil, fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, data)
	}
	return resp.Header, json.Unmarshal(data, reply)
}

func (g *gateway) get(path string, reply any) {
	g.t.Helper()
	_, err := g.call(http.MethodGet, path, nil, nil, reply)
	must(g.t, err)
}

// post submits a message, with an idempotency key unless that is empty. Any
// goroutine may use it.
func (g *gateway) post(request wire.MessageRequest, key string) (id string, replayed bool, err error) {
	header := http.Header{}
	if key != "" {
		header.Set("Idempotency-Key", key)
	}
	var m wire.Message
	header, err = g.call(http.MethodPost, "/v1/messages", header, request, &m)
	return m.ID, header.Get("Idempotent-Replayed") == "true", err
}

// submit returns the id of a message that the gateway has accepted.
func (g *gateway) submit(request wire.MessageRequest) string {
	g.t.Helper()
	id, _, err := g.post(request, "")
	must(g.t, err)
	return id
}

// await returns a message once it meets a condition.
func (g *gateway) await(id, what string, holds func(*wire.Message) bool) (m *wire.Message) {
	g.t.Helper()
	eventually(g.t, id+" "+what, func() bool {
		m = &wire.Message{}
		g.get("/v1/messages/"+id, m)
		return holds(m)
	})
	return m
}

func (g *gateway) ended(id string) *wire.Message {
	g.t.Helper()
	return g.await(id, "has ended", func(m *wire.Message) bool { return m.Status != "queued" && m.Status != "sending" })
}

// deliver submits a message and returns it once it has ended.
func (g *gateway) deliver(request wire.MessageRequest) *wire.Message {
	g.t.Helper()
	return g.ended(g.submit(request))
}

func (g *gateway) providers() (list wire.ProviderList) {
	g.t.Helper()
	g.get("/v1/providers", &list)
	return list
}

// story sums a message up, as in "sent: sendgrid unavailable, smtp2go accepted".
func story(m *wire.Message) string {
	var attempts []string
	for _, a := range m.Attempts {
		attempts = append(attempts, a.Provider+" "+a.Outcome)
	}
	return m.Status + ": " + strings.Join(attempts, ", ")
}
