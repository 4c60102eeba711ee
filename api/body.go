package api

import (
	"net/http"
	"strings"

	"github.com/mailover/mailover/api/internal/jsonread"
)

// withBody passes the request's JSON to use, and counts it as in flight until
// that returns. A blank body is an absent value.
func (s *Server) withBody(c *call, use func(jsonread.Value) error) error {
	if err := checkMediaType(c.r.Header); err != nil {
		return err
	}
	return s.uploads.with(c, plainOnly, func(u *upload) error {
		body, err := u.json()
		if err != nil {
			return err
		}
		return use(body)
	})
}

// json gives the data away, so that its memory is free once the caller has decoded it.
func (u *upload) json() (jsonread.Value, error) {
	body, err := jsonread.Parse(u.data)
	u.data = nil
	if err != nil {
		return nil, malformed(err.Error())
	}
	return body, nil
}

// checkMediaType lets pass the types that clients send when none was chosen.
func checkMediaType(h http.Header) error {
	mediaType := mediaTypeOf(h)
	switch mediaType {
	case "", "application/x-www-form-urlencoded", "text/plain", "application/octet-stream":
		return nil
	}
	if strings.HasSuffix(mediaType, "json") {
		return nil
	}
	return unsupported("send the body as " + jsonType)
}

func mediaTypeOf(h http.Header) string {
	mediaType, _, _ := strings.Cut(strings.ToLower(h.Get("Content-Type")), ";")
	return strings.TrimSpace(mediaType)
}

func unsupported(detail string) error {
	return problem(http.StatusUnsupportedMediaType, "unsupported_media_type", detail)
}

func malformed(what string) error {
	return problem(http.StatusBadRequest, "malformed_json", "the body "+what)
}

// noFields refuses a body that has any, for an action that takes none.
func noFields(body jsonread.Value) error {
	var r jsonread.Reader
	if r.Fields("", body); len(r.Faults) > 0 {
		return invalidRequest(r.Faults...)
	}
	return nil
}
