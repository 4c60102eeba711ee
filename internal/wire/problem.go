package wire

// ProblemType is the media type of a Problem.
const ProblemType = "application/problem+json"

// Problem is the body of every error (RFC 9457).
type Problem struct {
	Title      string  `json:"title" doc:"The phrase of the HTTP status."`
	Status     int     `json:"status"`
	Code       string  `json:"code" doc:"A stable name for the problem, for programs."`
	Detail     string  `json:"detail" doc:"What went wrong, for people."`
	Errors     []Fault `json:"errors,omitempty" doc:"Every faulty field or parameter."`
	RetryAfter int     `json:"retry_after,omitempty" doc:"Seconds to wait before repeating the request, as in the Retry-After header."`
	RequestID  string  `json:"request_id,omitempty" doc:"Names the request in the gateway's log, as in the X-Request-Id header."`
}

// Error returns the detail.
func (p *Problem) Error() string { return p.Detail }

// Fault is something wrong with one field or parameter.
type Fault struct {
	Location string `json:"location" doc:"Such as to[1] or attachments[0].content."`
	Message  string `json:"message" doc:"Reads on from the location."`
}
