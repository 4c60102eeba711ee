package smtp2go_test

import (
	"strings"
	"testing"

	"github.com/mailover/mailover/email"
	"github.com/mailover/mailover/providers/internal/providertest"
	"github.com/mailover/mailover/providers/smtp2go"
)

func TestALoginIsRequired(t *testing.T) {
	for settings, key := range map[providertest.Settings]string{"": "username", "username: shop": "password"} {
		if _, err := smtp2go.New(settings); err == nil || !strings.HasPrefix(err.Error(), key+": is required") {
			t.Errorf("%q: got %v, want %s to be required", settings, err, key)
		}
	}
}

func TestAMessageOverFiftyMegabytesIsUnfit(t *testing.T) {
	sender, err := smtp2go.New(providertest.Settings("{username: shop, password: secret}"))
	if err != nil {
		t.Fatal(err)
	}
	for size, fits := range map[int64]bool{50_000_000: true, 50_000_001: false} {
		if err := sender.Fit(email.Shape{Size: size}); (err == nil) != fits {
			t.Errorf("%d bytes: Fit said %v", size, err)
		}
	}
}
