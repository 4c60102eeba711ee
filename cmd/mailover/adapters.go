package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/mailover/mailover/config"
	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/azure"
	"github.com/mailover/mailover/providers/mailgun"
	"github.com/mailover/mailover/providers/postmark"
	"github.com/mailover/mailover/providers/resend"
	"github.com/mailover/mailover/providers/sendgrid"
	"github.com/mailover/mailover/providers/ses"
	"github.com/mailover/mailover/providers/smtp"
	"github.com/mailover/mailover/providers/smtp2go"
)

// providerTypes is every value that a provider's type can have.
var providerTypes = map[string]func(providers.Settings) (providers.Sender, error){
	"azure":    azure.New,
	"mailgun":  mailgun.New,
	"postmark": postmark.New,
	"resend":   resend.New,
	"sendgrid": sendgrid.New,
	"ses":      ses.New,
	"smtp":     smtp.New,
	"smtp2go":  smtp2go.New,
}

func newSender(p config.Provider) (providers.Sender, error) {
	build, ok := providerTypes[p.Type]
	if !ok {
		return nil, p.Settings.Invalid("type", fmt.Sprintf("%q is not a type of provider; set type to one of %s",
			p.Type, strings.Join(slices.Sorted(maps.Keys(providerTypes)), ", ")))
	}
	return build(p.Settings)
}

// checkAdapters returns what every adapter finds wrong with its settings. It
// needs neither the network nor the database.
func checkAdapters(cfg *config.Config) error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(cfg.Providers)) {
		sender, err := newSender(cfg.Providers[name])
		if err != nil {
			errs = append(errs, err)
		} else if closer, ok := sender.(io.Closer); ok {
			errs = append(errs, closer.Close())
		}
	}
	return errors.Join(errs...)
}
