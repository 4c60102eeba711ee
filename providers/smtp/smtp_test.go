package smtp_test

import (
	"io"
	"testing"

	"github.com/mailover/mailover/email"
	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/providertest"
	"github.com/mailover/mailover/providers/smtp"
)

func TestAHostIsAllThatARelayNeeds(t *testing.T) {
	if _, err := smtp.New(providertest.Settings("")); err == nil {
		t.Error("a relay with no host was accepted")
	}
	sender, err := smtp.New(providertest.Settings("host: mail.example.com"))
	if err != nil {
		t.Fatal(err)
	}
	if err := sender.Fit(email.Shape{Size: 1 << 30}); err != nil {
		t.Errorf("only the server knows its limit, but Fit said: %v", err)
	}
	if got := sender.(providers.Sizer).DefaultConcurrency(); got != 16 {
		t.Errorf("concurrency is %d, want 16", got)
	}
	if err := sender.(io.Closer).Close(); err != nil {
		t.Error(err)
	}
}
