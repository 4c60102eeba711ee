package azure

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"time"
)

const dateHeader = "x-ms-date"

// sign authenticates req by the HMAC-SHA256 scheme of Communication Services.
// Azure refuses a date that is more than a few minutes from its own.
func sign(req *http.Request, body, key []byte, now time.Time) {
	date := now.UTC().Format(http.TimeFormat)
	sum := sha256.Sum256(body)
	hash := base64.StdEncoding.EncodeToString(sum[:])

	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s\n%s\n%s;%s;%s", req.Method, req.URL.RequestURI(), date, req.Host, hash)
	signature := base64.StdEncoding.EncodeToString(mac.Sum(nil))

	req.Header.Set(dateHeader, date)
	req.Header.Set("x-ms-content-sha256", hash)
	req.Header.Set("Authorization", "HMAC-SHA256 SignedHeaders=x-ms-date;host;x-ms-content-sha256&Signature="+signature)
}
