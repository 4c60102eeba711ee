package api

import (
	"context"
	"crypto/tls"
	"net"

	"github.com/mailover/mailover/api/internal/submission"
)

// SMTPOptions say where mail is taken over SMTP.
type SMTPOptions struct {
	// Listener starts in the clear, and TLSListener with a handshake. Both give
	// bare TCP connections, and either may be nil.
	Listener, TLSListener net.Listener
	// TLS serves STARTTLS and TLSListener. It is nil if there is no certificate.
	TLS *tls.Config
}

// ServeSMTP takes mail over SMTP until ctx ends, under the same clients and limits
// as the API. It then answers the messages that it has in full, and returns nil.
func (s *Server) ServeSMTP(ctx context.Context, opts SMTPOptions) error {
	wayIn := submission.Options{
		Config: s.opts.Loop.Config, ClientWithKey: s.clientWithKey, Reserve: s.uploads.reserve, Submit: s.intake.SubmitOnce,
		TLS: opts.TLS, Logger: s.opts.Logger,
	}
	if s.opts.Tracer != nil {
		wayIn.BeginSpan = s.opts.Tracer.BeginSMTP
	}
	return submission.New(wayIn).Serve(ctx, opts.Listener, opts.TLSListener)
}
