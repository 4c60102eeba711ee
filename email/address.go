package email

// Address is a mailbox and the name shown beside it.
type Address struct {
	// Name is plain text, neither quoted nor encoded.
	Name string
	// Email is ready for the wire: the domain is lower-case ASCII (Punycode),
	// and the local part is quoted if it has to be.
	Email string
}
