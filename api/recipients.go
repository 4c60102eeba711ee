package api

import (
	"net/http"
	"strings"

	"github.com/mailover/mailover/internal/wire"
)

const recipientsPath = "/v1/recipients"

func (s *Server) recipientOperations() []operation {
	return []operation{{
		id: "eraseRecipient", method: http.MethodDelete, path: recipientsPath + "/{email}", summary: "Erase a person's address and mail",
		scopes: needAdmin, replies: map[int]any{http.StatusOK: wire.Erasure{}}, handle: s.eraseRecipient,
	}}
}

func (s *Server) eraseRecipient(c *call) error {
	c.takeAddress(recipientsPath)
	address := c.query.address("email")
	if err := c.query.err(); err != nil {
		return err
	}
	erased, err := s.opts.Loop.Erase(c.r.Context(), address)
	if err != nil {
		return err
	}
	s.logger(c).Info("recipient erased", "messages", erased.Messages, "client", c.client.Name)
	return c.reply(http.StatusOK, wire.Erasure{
		Messages: erased.Messages, Withdrawn: erased.Withdrawn, Unfinished: erased.Unfinished, SuppressionKept: erased.Suppressed,
	})
}

// takeAddress makes the parameter email of what follows a prefix in the path.
func (c *call) takeAddress(prefix string) {
	// chi's parameter is unescaped in some URLs and not in others.
	c.query.set("email", strings.Trim(strings.TrimPrefix(c.r.URL.Path, prefix+"/"), "/"))
	if c.query.text("email") == "" {
		c.query.Fault("email", "is empty")
	}
}
