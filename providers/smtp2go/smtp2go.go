// Package smtp2go sends through SMTP2GO's relay. It takes the settings of
// package smtp, and needs only a username and a password.
package smtp2go

import (
	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/smtpcall"
)

// sender is an SMTP relay that also reports events.
type sender struct{ *smtpcall.Sender }

// New returns a sender for SMTP2GO. It uses no network. The sender is also an
// io.Closer, a providers.Sizer and a providers.Reporter.
func New(settings providers.Settings) (providers.Sender, error) {
	relay, err := smtpcall.New(settings, smtpcall.Service{
		Host:        "mail.smtp2go.com",
		Port:        2525,
		Login:       "use an SMTP user from SMTP2GO's dashboard, not your own login or an API key",
		MaxSize:     50_000_000,
		Concurrency: 10,
	})
	if err != nil {
		return nil, err
	}
	return sender{relay}, nil
}
