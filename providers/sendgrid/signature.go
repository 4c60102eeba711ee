package sendgrid

import (
	"crypto/ecdsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"net/http"
	"regexp"

	"github.com/sendgrid/sendgrid-go/helpers/eventwebhook"
)

// keyWrapping is what a PEM file has beside the key. Once pasted into YAML or a
// variable its lines may be joined, or end in a written \n.
var keyWrapping = regexp.MustCompile(`-----(BEGIN|END) PUBLIC KEY-----|\\[nr]|[\s\x{FEFF}]`)

// parseKey does not use the SDK's reader, which panics on a key of another kind.
func parseKey(text string) (*ecdsa.PublicKey, error) {
	const remedy = "; copy the verification key from SendGrid's Signed Event Webhook settings"
	der, err := base64.StdEncoding.DecodeString(keyWrapping.ReplaceAllString(text, ""))
	if err != nil {
		return nil, errors.New("verification_key is not a public key in base64 or PEM" + remedy)
	}
	parsed, _ := x509.ParsePKIXPublicKey(der) // nil on an error
	key, ok := parsed.(*ecdsa.PublicKey)
	if !ok {
		return nil, errors.New("verification_key is not a whole ECDSA public key" + remedy)
	}
	return key, nil
}

// signed sets no limit on the timestamp's age: SendGrid retries for a day, and an
// event that is replayed changes nothing.
func signed(key *ecdsa.PublicKey, header http.Header, body []byte) bool {
	timestamp := header.Get(eventwebhook.TimestampHTTPHeader)
	signature, err := base64.StdEncoding.DecodeString(header.Get(eventwebhook.VerificationHTTPHeader))
	if err != nil || timestamp == "" {
		return false
	}
	digest := sha256.New()
	digest.Write([]byte(timestamp))
	digest.Write(body)
	return ecdsa.VerifyASN1(key, digest.Sum(nil), signature)
}
