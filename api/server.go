// Package api is the gateway's HTTP API.
package api

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/mailover/mailover/deliverylog"
	"github.com/mailover/mailover/failover"
)

// Options are what a Server is made from.
type Options struct {
	Loop    *failover.Loop
	Log     *deliverylog.Log
	Logger  *slog.Logger
	Version string
	// Metrics is served at /metrics, without a key.
	Metrics http.Handler
	// Sandbox, if not nil, is served under /sandbox/ to admin keys.
	Sandbox http.Handler
}

// Server serves the API.
type Server struct {
	opts   Options
	router *chi.Mux
}

// New returns a server.
func New(opts Options) *Server {
	s := &Server{opts: opts, router: chi.NewRouter()}
	if opts.Metrics != nil {
		s.router.Handle("/metrics", opts.Metrics)
	}
	return s
}

// ServeHTTP answers one request.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.router.ServeHTTP(w, r) }

// Serve answers requests on l until ctx ends.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	server := &http.Server{Handler: s, ReadHeaderTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.opts.Loop.Config().ShutdownTimeout)
	defer cancel()
	return server.Shutdown(grace)
}
