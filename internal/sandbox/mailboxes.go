package sandbox

import (
	"net/mail"
	"slices"
)

// readMailboxes reads addresses of the form Name <ann@example.com>. It returns the
// first that is malformed, not ASCII or meant to be refused, if there is one.
func readMailboxes(written []string) (list []Address, bad *string) {
	for _, text := range written {
		a, err := mail.ParseAddress(text)
		if err != nil || !isASCII(a.Address) || hasLocalPart(a.Address, badRecipient) {
			return nil, &text
		}
		list = append(list, Address{Email: a.Address, Name: a.Name})
	}
	return list, nil
}

func emailsOf(lists ...[]Address) (emails []string) {
	for _, a := range slices.Concat(lists...) {
		emails = append(emails, a.Email)
	}
	return emails
}
