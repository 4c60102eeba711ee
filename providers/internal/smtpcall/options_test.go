package smtpcall

import (
	"strings"
	"testing"

	"github.com/mailover/mailover/providers/internal/providertest"
)

func TestPortAndTLSFollowFromEachOther(t *testing.T) {
	for settings, want := range map[string]string{
		"host: ' Mail.Example.com '":           "mail.example.com:587 starttls",
		"host: a, port: 465":                   "a:465 implicit",
		"host: a, port: 2465":                  "a:2465 implicit",
		"host: a, port: 8465":                  "a:8465 implicit",
		"host: a, port: 443":                   "a:443 implicit",
		"host: a, port: 25":                    "a:25 starttls",
		"host: a, port: 465, tls: STARTTLS":    "a:465 starttls",
		"host: a, tls: implicit":               "a:465 implicit",
		"host: '[::1]', tls: None, port: null": "[::1]:25 none",
	} {
		o := must(readOptions(providertest.Settings("{"+settings+"}"), Service{Port: 587}))
		equal(t, settings, o.address()+" "+string(o.TLS), want)
	}
}

func TestBadSettingsNameTheirKey(t *testing.T) {
	for settings, key := range map[string]string{
		"port: 25":                            "host",
		"host: 'mail.example.com:587'":        "host",
		"host: 'smtp://u:hunter2@a'":          "host",
		"host: a, tls: ssl":                   "tls",
		"host: a, port: 70000":                "port",
		"host: a, username: u":                "password",
		"host: a, password: hunter2":          "username",
		"host: a, helo: two words":            "helo",
		"host: a, messages_per_connection: 0": "messages_per_connection",
		"host: a, ca_file: absent.pem":        "ca_file",
		"host: a, ca_file: options.go":        "ca_file",

		"host: a, tls: none, username: u, password: hunter2": "tls",
	} {
		_, err := New(providertest.Settings("{"+settings+"}"), Service{Port: 587})
		if err == nil || !strings.HasPrefix(err.Error(), key+": ") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want an error at %s", settings, err, key)
		}
	}
}
