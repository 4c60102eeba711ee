package httpcall

import (
	"errors"
	"fmt"
	"slices"

	"github.com/mailover/mailover/email"
	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/adapt"
)

// FitFields returns why a provider that takes fields, ASCII addresses and the
// settings in scope cannot carry a message, or nil.
func FitFields(shape email.Shape, scope adapt.Scope) error {
	if err := scope.Fit(shape); err != nil {
		return err
	}
	switch {
	case shape.NeedsMIME != "":
		return errors.New("takes no MIME, and the message " + shape.NeedsMIME)
	case shape.EmptyAttachment:
		return errors.New("cannot carry an empty attachment")
	case !shape.From.ASCII():
		return errors.New("cannot send from an address that is not ASCII")
	case slices.ContainsFunc(shape.Recipients, func(r email.Recipient) bool { return !r.ASCII() }):
		return errors.New("cannot send to an address that is not ASCII")
	case shape.UTF8ReplyTo:
		return errors.New("cannot carry a reply-to address that is not ASCII")
	}
	return nil
}

// Prepare checks that a request fits the sender, and returns it with its
// message as fields, and the notes so far.
func Prepare(sender providers.Sender, scope adapt.Scope, req providers.Request) (providers.Request, Notes, error) {
	shape := req.Message.Shape()
	shape.Recipients = req.Recipients
	if err := sender.Fit(shape); err != nil {
		return req, nil, err
	}
	fields, losses, err := req.Message.Convert()
	if err != nil {
		return req, nil, fmt.Errorf("takes no MIME, and the message %w", err)
	}
	notes := append(scope.Notes(req.Message), losses...)
	req.Message = fields
	return req, notes, nil
}

// Unfit is the result for a message that was turned down before any call.
func Unfit(why error) providers.Result {
	return providers.Result{Reply: providers.Reply{Outcome: providers.Unfit, Detail: why.Error()}}
}
