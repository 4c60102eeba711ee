package config

import "time"

// Retention says how long mail is kept once it has ended. Either span may be Never.
type Retention struct {
	// Content is for the bodies and the subject, and Log for the whole record.
	Content, Log time.Duration
}

// RetentionOf returns the retention of a client's mail. That of a client who has been
// removed is the gateway's.
func (c *Config) RetentionOf(client string) Retention {
	if own := c.Clients[client].Retention; own != nil {
		return *own
	}
	return c.Retention
}

// retention reads a section whose absent keys are as in base.
func (r *reader) retention(n *node, base Retention) Retention {
	s := r.section(n)
	r.waitOrNever(s.get("content"), &base.Content)
	log := s.get("log")
	if r.waitOrNever(log, &base.Log); base.Log == 0 && log.given() {
		r.fail(log, "must be more than zero; write a time like 30d, or never to keep the log for good")
	}
	s.done()
	return base
}
