package httpcall

import (
	"errors"
	"slices"

	"github.com/mailover/mailover/email"
	"github.com/mailover/mailover/providers"
)

// FitASCII returns an error if the sender or a recipient has an address that
// needs SMTPUTF8.
func FitASCII(shape email.Shape) error {
	if !shape.From.ASCII() {
		return errors.New("cannot send from an address that is not ASCII")
	}
	if slices.ContainsFunc(shape.Recipients, func(r email.Recipient) bool { return !r.ASCII() }) {
		return errors.New("cannot send to an address that is not ASCII")
	}
	return nil
}

// Check returns why a sender that takes only ASCII addresses cannot carry this
// copy of the message: what its Fit says, or what a Shape does not show.
func Check(sender providers.Sender, req providers.Request) error {
	shape := req.Message.Shape()
	shape.From, shape.Recipients = req.Message.From, req.Recipients
	if err := sender.Fit(shape); err != nil {
		return err
	}
	if slices.ContainsFunc(req.Message.ReplyTo, func(a email.Address) bool { return !a.ASCII() }) {
		return errors.New("cannot carry a reply-to address that is not ASCII")
	}
	return nil
}

// Unfit is the result for a message that was turned down before any call.
func Unfit(why error) providers.Result {
	return providers.Result{Reply: providers.Reply{Outcome: providers.Unfit, Detail: why.Error()}}
}
