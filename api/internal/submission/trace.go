package submission

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/emersion/go-smtp"

	"github.com/mailover/mailover/email"
)

// maxHops is the count of Received fields that shows a loop (RFC 5321, 6.3).
const maxHops = 100

// trace gives a message our Received field, or refuses it as a loop. The field
// names no sender, since recipients need not learn the operator's network.
func (s *session) trace(m *email.Message) *smtp.SMTPError {
	marker, hops := s.marker(m), m.Raw.Values("Received")
	switch {
	case slices.ContainsFunc(hops, func(hop string) bool { return strings.Contains(hop, marker) }):
		return replyLoop
	case len(hops) >= maxHops:
		return replyHops
	}
	protocol := "ESMTP" // RFC 3848
	if s.secure != nil {
		protocol += "S"
	}
	if s.login.Load() != nil {
		protocol += "A"
	}
	m.Raw.Trace = append(m.Raw.Trace, email.Header{
		Name:  "Received",
		Value: fmt.Sprintf("by %s with %s id %s; %s", hostName, protocol, marker, time.Now().UTC().Format(time.RFC1123Z)),
	})
	return nil
}

// marker stands for this gateway and these recipients, so that mail which a list
// or an alias forwards through us to someone else is no loop. A restart changes
// it, which costs a loop one more turn.
func (s *Server) marker(m *email.Message) string {
	var recipients []string
	for _, r := range m.Recipients() {
		recipients = append(recipients, email.Fold(r.Email))
	}
	slices.Sort(recipients)
	sum := sha256.Sum256([]byte(s.identity + strings.Join(recipients, "\n")))
	return fmt.Sprintf("%X", sum[:10])
}
