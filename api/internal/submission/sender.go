package submission

import (
	"regexp"
	"slices"
)

// noDomain gets a sender with no domain past go-smtp, which would refuse it before
// the session is asked. The session takes it off again.
const noDomain = "@none.invalid"

var bareSender = regexp.MustCompile(`^(?i:MAIL FROM): *<[\w.+-]+>`)

// qualifySender adds noDomain to a MAIL FROM:<root> that begins the n bytes in buffer,
// as cron and printers send it (RFC 6409, 4.2), and returns their new length.
func qualifySender(buffer []byte, n int) int {
	command := bareSender.Find(buffer[:n])
	if command == nil || n+len(noDomain) > len(buffer) {
		return n
	}
	return len(slices.Insert(buffer[:n], len(command)-len(">"), []byte(noDomain)...))
}
