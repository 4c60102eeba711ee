package config

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
)

func TestSubmissionIsOffUnlessSetAndBorrowsTheGatewaysCertificate(t *testing.T) {
	const certificate = "tls: {cert_file: /c, key_file: /k}\n"
	for text, want := range map[string]Submission{
		certificate:                                   {},
		"submission: {insecure_auth: yes}":            {Listen: "127.0.0.1:2525", InsecureAuth: true},
		certificate + "submission: {tls_listen: 465}": {TLSListen: "127.0.0.1:465", TLS: &TLS{"/c", "/k"}},
		certificate + "submission: {listen: ':587', tls: {cert_file: /d, key_file: /l}}": {Listen: ":587", TLS: &TLS{"/d", "/l"}},
	} {
		c, err := tryLoad(t, shopAndSendGrid+text, nil)
		must(t, err)
		check(t, text, c.Submission, want)
	}
}

func TestTheNarrowestTrustedNetworkDecides(t *testing.T) {
	c, err := tryLoad(t, `
clients: {shop: {key: a}, printer: {key: b}}
providers: {sendgrid: {}}
submission: {trusted: {10.1.2.3/16: shop, 10.1.0.7: printer, "FE80::/10": shop}}`, nil)
	must(t, err)
	for ip, want := range map[string]string{
		"10.1.9.9": "shop", "10.1.0.7": "printer", "::ffff:10.1.0.7": "printer", "fe80::1%eth0": "shop", "10.2.0.1": "", "127.0.0.1": "",
	} {
		got, ok := c.Submission.TrustedAs(netip.MustParseAddr(ip))
		check(t, ip, got, want)
		check(t, ip+" is trusted", ok, want != "")
	}
}

func TestBadSubmissionSettingsNameTheirRemedy(t *testing.T) {
	for text, want := range map[string]string{
		`{tls_listen: 465}`:                               "needs a certificate",
		`{trusted: {0.0.0.0/0: shop}}`:                    "open relay",
		`{trusted: {"::/0": shop}}`:                       "open relay",
		`{trusted: {shop: 10.0.0.0/8}}`:                   "is not a network",
		`{trusted: [10.0.0.0/8]}`:                         "must be a section",
		`{trusted: {10.0.0.0/8: shp}}`:                    "did you mean shop?",
		`{trusted: {10.0.0.0/8: audit}}`:                  "may not send",
		`{trusted: {10.0.0.0/8: shop, 10.0.0.1/8: shop}}`: "the same network",
	} {
		if _, err := tryLoad(t, shopAndSendGrid+"submission: "+text, nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
