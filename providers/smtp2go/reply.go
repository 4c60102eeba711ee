package smtp2go

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/mailover/mailover/email"
	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/httpcall"
	"github.com/mailover/mailover/providers/internal/replytext"
	"github.com/mailover/mailover/providers/internal/smtpcall"
)

// minRest outlasts the ban that SMTP2GO puts on an IP address that calls too often.
const minRest = time.Minute

// codeOutcomes has the error codes that say more than their status, which is often 400.
var codeOutcomes = map[string]providers.Outcome{
	"API_EXCEPTION":              providers.AccountError, // a wrong key, among other things
	"ENDPOINT_PERMISSION_DENIED": providers.AccountError,
	"INVALID_IN_PAYLOAD":         providers.AccountError,
	"REQ_LIMIT_EXCEEDED":         providers.Throttled,
}

var (
	recipientField = regexp.MustCompile(`(?i)^(to|cc|bcc)\b`)
	badAddress     = regexp.MustCompile(`(?i)(invalid|not a valid|malformed|expecting a valid).*(address|e-?mail)|(address|e-?mail|@\S+\s).*(invalid|not valid|malformed)`)
)

// problem is an error, which may stand under data or beside it.
type problem struct {
	Message string `json:"error"`
	Code    string `json:"error_code"`
	Field   struct {
		Name    string `json:"fieldname"`
		Message string `json:"message"`
	} `json:"field_validation_errors"`
}

func (p problem) words() string {
	var parts []string
	for _, part := range []string{p.Code, p.Message, p.Field.Name, p.Field.Message} {
		if part != "" {
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, ": ")
}

// answer is the data of a reply. Its counts are of mails, and a request has one.
type answer struct {
	problem
	EmailID   string   `json:"email_id"`
	Succeeded int      `json:"succeeded"`
	Failed    int      `json:"failed"`
	Failures  []string `json:"failures"`
}

func readAnswer(body []byte) answer {
	var reply struct {
		problem
		Data answer `json:"data"`
	}
	_ = json.Unmarshal(body, &reply) // a body of another form is reported as it came
	a := reply.Data
	a.problem = cmp.Or(a.problem, reply.problem)
	a.Code = strings.TrimPrefix(a.Code, "E_ApiResponseCodes.")
	return a
}

func interpret(resp httpcall.Response, recipients []email.Recipient) providers.Result {
	a := readAnswer(resp.Body)
	result := resp.Result(cmp.Or(strings.Join(a.Failures, "; "), a.words()))
	outcome, coded := codeOutcomes[a.Code]
	switch ok := resp.Status == http.StatusOK; {
	case ok && a.Failed == 0 && a.EmailID != "":
		result.Reply, result.ProviderMessageID = resp.Reply(providers.Accepted, http.StatusText(resp.Status)), a.EmailID
	case ok && (a.Succeeded > 0 || a.EmailID != ""):
		result.ProviderMessageID = a.EmailID // the reply is at odds with itself, so it stays Unknown
	case ok && a.Failed > 0:
		judgeRefusal(resp, &result, a.Failures, recipients)
	case resp.Status == http.StatusTooManyRequests, coded && outcome == providers.Throttled && resp.Status < 500:
		result.Outcome, result.RetryAfter = providers.Throttled, max(result.RetryAfter, resp.Seconds("X-Rate-Limit-Reset"), minRest)
	case resp.Status != http.StatusBadRequest:
	case coded:
		result.Outcome = outcome
	case a.Field.Name == "api_key":
		result.Outcome = providers.AccountError
	case recipientField.MatchString(a.Field.Name) && badAddress.MatchString(a.Field.Message):
		reject(resp, &result, a.Field.Message, recipients)
	}
	return result
}

// judgeRefusal reads a 200 whose failures quote what SMTP2GO's own mail server said.
func judgeRefusal(resp httpcall.Response, result *providers.Result, failures []string, recipients []email.Recipient) {
	result.Outcome = providers.Unfit
	for _, failure := range failures {
		if outcome := smtpcall.Quoted(failure); outcome == providers.Rejected {
			reject(resp, result, failure, recipients)
		} else if result.Outcome == providers.Unfit {
			result.Outcome = outcome
		}
	}
}

// reject leaves the result as it is unless the words show whom they are about.
func reject(resp httpcall.Response, result *providers.Result, words string, recipients []email.Recipient) {
	quoted, _ := replytext.SplitAddresses(words)
	for _, address := range replytext.Blamed(quoted, recipients) {
		resp.Reject(result, address, words)
	}
}
