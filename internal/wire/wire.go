// Package wire is the JSON of the HTTP API, shared by the server and by the
// command line's client. The OpenAPI document is made from these types.
//
// In a reply, an array is never null, a time is in UTC, and a field that does
// not apply is left out.
package wire

// The headers of a submission and of its reply.
const (
	HeaderIdempotencyKey = "Idempotency-Key"
	HeaderReplayed       = "Idempotent-Replayed"
)

// HeaderRequestID names a request in the log. Every reply has it.
const HeaderRequestID = "X-Request-Id"

// The limits that a client has to plan for.
const (
	MaxRequestBytes = 40 << 20
	MaxBatch        = 1000 // messages
	MaxPage         = 1000 // items of a list
	MaxWaitSeconds  = 30   // of Prefer: wait
)

// List is one page of a list, newest first.
type List[T any] struct {
	Data       []T     `json:"data"`
	NextCursor *string `json:"next_cursor" doc:"The cursor of the next page, or null on the last."`
}

// Index is the reply to GET /.
type Index struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	OpenAPI string `json:"openapi" doc:"The path of the API's description."`
}

// Health is the reply to GET /healthz and /readyz.
type Health struct {
	Status string `json:"status" enum:"ok"`
}
