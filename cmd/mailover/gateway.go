package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/mailover/mailover/api"
	"github.com/mailover/mailover/config"
	"github.com/mailover/mailover/deliverylog"
	"github.com/mailover/mailover/failover"
	"github.com/mailover/mailover/internal/sandbox"
	"github.com/mailover/mailover/internal/telemetry"
)

// gateway wires the parts of a running Mailover together.
type gateway struct {
	logger   *slog.Logger
	load     func() (*config.Config, error)
	hangUps  <-chan os.Signal
	standIns *sandbox.Sandbox // nil outside the sandbox

	// started is the configuration at the start, whose listen, tls and database
	// stay in force.
	started  *config.Config
	listener net.Listener
	log      *deliverylog.Log
	loop     *failover.Loop
	server   *api.Server
}

// open does all that can keep the gateway from starting. The database comes last,
// so that a mistake elsewhere neither creates nor upgrades one.
func (g *gateway) open(ctx context.Context) (err error) {
	if g.started, err = g.load(); err != nil {
		return err
	}
	if err := checkAdapters(g.started); err != nil {
		return err
	}
	if g.listener, err = listen(g.started.Listen, g.started.TLS, g.logger); err != nil {
		return err
	}
	if g.log, err = deliverylog.Open(ctx, g.started.Database); err != nil {
		return errors.Join(err, g.listener.Close())
	}

	metrics := telemetry.NewMetrics()
	g.loop, err = failover.New(ctx, failover.Options{
		Log: g.log, Config: g.started, NewSender: newSender, Logger: g.logger, Observer: metrics,
	})
	if err != nil {
		return errors.Join(err, g.log.Close(), g.listener.Close())
	}
	options := api.Options{
		Loop: g.loop, Log: g.log, Logger: g.logger, Version: buildVersion(), Metrics: metrics.Handler(g.loop, g.log),
	}
	if g.standIns != nil {
		options.Sandbox = g.standIns.Handler()
	}
	g.server = api.New(options)

	g.logger.Info("listening", "url", g.url(), "database", g.started.Database,
		"priority", g.started.Priority.String(), "config", sourceOf(g.started), "version", buildVersion())
	return nil
}

// run serves until ctx ends or a part fails, then drains and closes what open opened.
func (g *gateway) run(ctx context.Context) error {
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return g.server.Serve(ctx, g.listener) })
	parts.Go(func() error { return g.loop.Run(ctx) })
	parts.Go(func() error {
		g.watch(ctx)
		return nil
	})
	if err := errors.Join(parts.Wait(), g.log.Close()); err != nil {
		return err
	}
	g.logger.Info("stopped")
	return nil
}

// url has the port that the system chose, if the configuration left it to.
func (g *gateway) url() string {
	if g.started.TLS != nil {
		return "https://" + g.listener.Addr().String()
	}
	return "http://" + g.listener.Addr().String()
}

func sourceOf(cfg *config.Config) string {
	if cfg.Path == "" {
		return "none"
	}
	return cfg.Path
}

// listen opens a port, with TLS unless files is nil.
func listen(address string, files *config.TLS, logger *slog.Logger) (net.Listener, error) {
	if files == nil {
		return listenTCP(address)
	}
	settings, err := serverTLS(*files, logger)
	if err != nil {
		return nil, err
	}
	listener, err := listenTCP(address)
	if err != nil {
		return nil, err
	}
	return tls.NewListener(listener, settings), nil
}

func listenTCP(address string) (net.Listener, error) {
	const remedy = "choose another address with --listen or MAILOVER_LISTEN"
	listener, err := net.Listen("tcp", address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("%s is already in use, perhaps by another Mailover; stop that program, or %s", address, remedy)
	case err != nil:
		return nil, fmt.Errorf("%w; %s", err, remedy)
	}
	return listener, nil
}
