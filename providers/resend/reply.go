package resend

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/httpcall"
)

// quotaRest is the least wait after a quota is spent. It is short of a day, so that
// a larger plan soon takes effect.
const quotaRest = time.Hour

var unverifiedDomain = regexp.MustCompile(`(?i)(^|\s)(not (been |yet )*|un)verified\b`)

// answer is the body of a success or of an error.
type answer struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Message string `json:"message"`
}

func readAnswer(body []byte) (a answer) {
	_ = json.Unmarshal(body, &a) // a body of another form is reported as it came
	return a
}

func (a answer) words() string {
	if a.Name == "" {
		return a.Message
	}
	return a.Name + ": " + a.Message
}

func (a answer) blamesKey() bool {
	return strings.HasSuffix(a.Name, "_api_key") || strings.Contains(strings.ToLower(a.Message), "api key is invalid")
}

// interpret never gives Rejected: Resend refuses a recipient in the same way for a
// bad address and for rules of its own.
func interpret(resp httpcall.Response) providers.Result {
	a := readAnswer(resp.Body)
	result := resp.Result(a.words())
	switch {
	case resp.Status/100 == 2 && a.ID != "":
		result.Reply, result.ProviderMessageID = resp.Reply(providers.Accepted, http.StatusText(resp.Status)), a.ID
	case resp.Status == http.StatusConflict:
		// The key is known, so an earlier request arrived, and may have been sent.
		result.Outcome = providers.Unknown
	case resp.Status == http.StatusTooManyRequests:
		result.RetryAfter = cmp.Or(result.RetryAfter, resp.Seconds("RateLimit-Reset"))
		if strings.HasSuffix(a.Name, "_quota_exceeded") {
			result.RetryAfter = max(result.RetryAfter, quotaRest)
		}
	case resp.Status == http.StatusForbidden && a.Name == "validation_error" && unverifiedDomain.MatchString(a.Message):
		result.Outcome = providers.Unfit // the account still works for its other senders
	case resp.Status/100 == 4 && a.blamesKey():
		result.Outcome = providers.AccountError
	case resp.Status/100 == 5 && a.Name == "service_unavailable":
		result.Outcome = providers.Unavailable
	}
	return result
}
