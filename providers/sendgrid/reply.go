package sendgrid

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/mailover/mailover/email"
	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/httpcall"
)

// complaint is one entry of an error body. SendGrid has no error codes.
type complaint struct {
	Message string `json:"message"`
	Field   string `json:"field"`
}

func (c complaint) String() string {
	if c.Field == "" {
		return c.Message
	}
	return c.Field + ": " + c.Message
}

// addressField matches "personalizations.0.to.1.email", with or without its indexes.
var addressField = regexp.MustCompile(`^personalizations\b.*\.(to|cc|bcc)\b.*\.email$`)

func interpret(resp httpcall.Response, lists map[email.Kind][]email.Address, recipients []email.Recipient) providers.Result {
	complaints, words := readComplaints(resp.Body)
	result := resp.Result(words)
	id := resp.Header.Get("X-Message-Id")

	switch resp.Status {
	case http.StatusAccepted:
		result.Outcome, result.ProviderMessageID = providers.Accepted, id
	case http.StatusOK:
		// Any other 200 is not the documented one, and proves nothing.
		if len(resp.Body) == 0 && id == "" {
			result.Reply = resp.Reply(providers.AccountError, "sandbox mode: the message was validated but not sent")
		}
	case http.StatusBadRequest:
		for _, c := range complaints {
			for _, address := range c.blames(lists, recipients) {
				resp.Reject(&result, address, c.String())
			}
		}
	case http.StatusForbidden:
		// The account still works for its other senders.
		if strings.Contains(strings.ToLower(result.Detail), "verified sender identity") {
			result.Outcome = providers.Unfit
		}
	case http.StatusTooManyRequests:
		// The header is a Unix time, not a delay.
		reset, err := strconv.ParseUint(resp.Header.Get("X-RateLimit-Reset"), 10, 48)
		if err == nil && result.RetryAfter == 0 {
			result.RetryAfter = httpcall.Until(time.Unix(int64(reset), 0))
		}
	}
	return result
}

func readComplaints(body []byte) (complaints []complaint, words string) {
	var reply struct {
		Errors []complaint `json:"errors"`
	}
	_ = json.Unmarshal(body, &reply) // a body of another form is reported as it came
	var lines []string
	for _, c := range reply.Errors {
		if c.Message != "" {
			lines = append(lines, c.String())
		}
	}
	return reply.Errors, strings.Join(lines, "; ")
}

// blames returns the recipients whose addresses c refuses.
func (c complaint) blames(lists map[email.Kind][]email.Address, recipients []email.Recipient) []string {
	if !addressField.MatchString(c.Field) {
		return nil
	}
	if address, ok := httpcall.AddressAt(c.Field, lists); ok {
		return []string{address}
	}
	quoted, _ := httpcall.SplitAddresses(c.Message)
	return httpcall.Blamed(quoted, recipients)
}
