package speed

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

const (
	clientKey = "bench-key-for-a-gateway-on-loopback"

	// commonSettings has room for the database. Mail is tried for ten years so
	// that a kept backlog does not expire.
	commonSettings = `listen: 127.0.0.1:0
database: %q
clients:
  shop: {key: ` + clientKey + `, scopes: [admin]}
submission: {listen: "127.0.0.1:0", trusted: {127.0.0.1: shop}}
retry: {give_up_after: 3650d}
`
	sendGridSettings = `priority: [sendgrid]
providers:
  sendgrid: {api_key: SG.bench, url: %q}
`
)

var listening = regexp.MustCompile(`listening url=http://(\S+) smtp=(\S+)`)

// setup is how a gateway is to run.
type setup struct {
	// arm names the folder of its profiles.
	arm string
	// database, if not set, is a new one.
	database string
	// settings is YAML to follow the commonSettings.
	settings string
}

// gateway is a running mailover process.
type gateway struct {
	*process
	database             string
	address, smtpAddress string
	// readyAfter is the time from its start until /readyz first answered 200.
	readyAfter time.Duration
	browser    *http.Client
}

// withGateway runs use against a gateway, and returns once that has stopped.
func (b *bench) withGateway(ctx context.Context, s setup, use func(*gateway) error) error {
	dir, err := os.MkdirTemp(b.Scratch, "gateway-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	jar, _ := cookiejar.New(nil) // it cannot fail
	g := &gateway{
		database: cmp.Or(s.database, b.databaseIn(dir, "fresh")),
		browser:  &http.Client{Timeout: requestTimeout, Jar: jar, Transport: &http.Transport{}},
	}
	config := filepath.Join(dir, "mailover.yaml")
	if err := os.WriteFile(config, []byte(fmt.Sprintf(commonSettings, g.database)+s.settings), 0o600); err != nil {
		return err
	}
	args := []string{"serve", "--config", config}
	if b.Profile != "" {
		args = append(args, "--profile", filepath.Join(b.Profile, b.name, s.arm))
	}
	start := time.Now()
	if g.process, err = startProcess(filepath.Join(dir, "log"), b.Binary, args...); err != nil {
		return err
	}
	if err = await(ctx, "the gateway to be ready", startTimeout, func() (bool, error) { return g.ready(ctx), g.gone() }); err == nil {
		g.readyAfter = time.Since(start)
		err = use(g)
	}
	g.browser.CloseIdleConnections()
	return cmp.Or(g.stop(), err)
}

// withSink is withGateway with a sink as the provider named sendgrid. The settings
// follow that provider's. Whatever the sink was last told to expect must have come once.
func (b *bench) withSink(ctx context.Context, s setup, use func(*gateway, *sink) error) error {
	provider, err := startSink()
	if err != nil {
		return err
	}
	defer provider.close()
	s.settings = fmt.Sprintf(sendGridSettings, provider.url()) + s.settings
	err = b.withGateway(ctx, s, func(g *gateway) error { return use(g, provider) })
	if expected := provider.arrivals.Load(); err == nil && expected != nil {
		return expected.check()
	}
	return err
}

// databaseIn returns the setting for the database of that name.
func (b *bench) databaseIn(dir, name string) string {
	if b.Database != "" {
		return strings.ReplaceAll(b.Database, namePlace, name)
	}
	return filepath.Join(dir, name+".db")
}

func (g *gateway) ready(ctx context.Context) bool {
	if g.address == "" {
		log, _ := os.ReadFile(g.output) // it is tried again
		match := listening.FindSubmatch(log)
		if match == nil {
			return false
		}
		g.address, g.smtpAddress = string(match[1]), string(match[2])
	}
	_, err := g.get(ctx, "/readyz")
	return err == nil
}

func (g *gateway) get(ctx context.Context, path string) ([]byte, error) {
	return g.call(ctx, http.MethodGet, path, "")
}

func (g *gateway) getJSON(ctx context.Context, path string, into any) error {
	body, err := g.get(ctx, path)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

// call is for what is not load. It serves the API and the dashboard alike.
func (g *gateway) call(ctx context.Context, method, path, form string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://"+g.address+path, strings.NewReader(form))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+clientKey)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	resp, err := g.browser.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	switch {
	case resp.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("%s %s answered %d: %.300s", method, path, resp.StatusCode, body)
	case resp.Request.URL.Path == signInPath:
		return nil, errors.New("the dashboard asked for a key")
	}
	return body, err
}
