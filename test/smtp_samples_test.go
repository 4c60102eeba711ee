package test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mailover/mailover/internal/sandbox"
)

// Mail from other programs, with what another parser read in it, is kept beside the checkout.
const mimeSamples = "../../shared/samples/mime"

type mimeSample struct {
	Subject     string
	To, Cc, Bcc []struct{ Address string }
	Parts       []struct{ SHA256 string }
}

// passedOver has, by sample and provider, a phrase of the reason for not carrying it.
var passedOver = map[string]map[string]string{
	"pgp-signed.eml":   {"sendgrid": "signed", "azure": "signed"},
	"smime-signed.eml": {"sendgrid": "signed", "azure": "signed"},
	"utf8-headers.eml": {"sendgrid": "not ASCII", "azure": "not ASCII", "smtp2go": "SMTPUTF8"},
}

func TestSamplesGoInOverSMTPAndOutThroughEachProvider(t *testing.T) {
	t.Parallel()
	index, err := os.ReadFile(filepath.Join(mimeSamples, "expected.json"))
	if errors.Is(err, fs.ErrNotExist) {
		t.Skipf("%s is absent", mimeSamples)
	}
	must(t, err)
	var samples map[string]mimeSample
	must(t, json.Unmarshal(index, &samples))

	for _, provider := range []string{"sendgrid", "azure", "smtp2go"} {
		t.Run(provider, func(t *testing.T) {
			t.Parallel()
			g := startSMTP(t, provider, "relay")
			for name, s := range samples {
				g.checkSample(provider, name, s)
			}
		})
	}
}

func (g *gateway) checkSample(provider, name string, s mimeSample) {
	t := g.t
	text, err := os.ReadFile(filepath.Join(mimeSamples, name))
	must(t, err)
	to := []string{"archive@example.com"}
	for _, person := range slices.Concat(s.To, s.Cc, s.Bcc) {
		to = append(to, person.Address)
	}
	if err := g.sendSMTP(string(text), to...); err != nil {
		t.Errorf("%s: %v", name, err)
		return
	}
	m, all := g.newest(), g.standIns.Mail()
	if m.Status != "sent" {
		t.Errorf("%s: %s", name, story(m))
		return
	}
	got := all[len(all)-1]
	if reason, skipped := passedOver[name][provider]; skipped {
		contains(t, fmt.Sprint(m.Attempts), provider, reason)
		provider = "relay"
	}
	equal(t, name+": provider", got.Provider, provider)
	equal(t, name+": subject", strings.TrimSpace(got.Subject), s.Subject)
	for _, part := range s.Parts {
		isPart := func(a sandbox.Attachment) bool { return fmt.Sprintf("%x", sha256.Sum256(a.Content)) == part.SHA256 }
		// Of raw mail the stand-ins list only some parts, and the whole body is compared.
		if part.SHA256 != "" && got.Raw == nil && !slices.ContainsFunc(got.Attachments, isPart) {
			t.Errorf("%s: no file has the digest %s", name, part.SHA256)
		}
	}
	if got.Raw != nil {
		equal(t, name+": body", bodyOf(got.Raw), bodyOf(text))
	}
}

// bodyOf returns a body as SMTP carries it, with CRLF at the end of every line.
func bodyOf(text []byte) string {
	_, body, _ := strings.Cut(string(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))), "\n\n")
	return strings.ReplaceAll(strings.TrimSuffix(body, "\n")+"\n", "\n", "\r\n")
}
