package smtpcall

import (
	"cmp"
	"errors"
	"net"
)

const maxReplyBytes = 64 << 10

var errLongReply = errors.New("the server's reply is too long")

// wire is the plain text of a connection. It lies under go-mail to supply what
// that hides or lacks: the reply as it was spelled, a bound on its size, and
// the errors of reads and writes.
type wire struct {
	net.Conn

	heard    []byte // all that was read since the last write
	readErr  error
	writeErr error
}

func (w *wire) Read(p []byte) (int, error) {
	if w.readErr == nil && len(w.heard) >= maxReplyBytes {
		w.readErr = errLongReply
	}
	if w.readErr != nil {
		return 0, w.readErr
	}
	n, err := w.Conn.Read(p)
	w.heard, w.readErr = append(w.heard, p[:n]...), err
	return n, err
}

// Write sends nothing after a failure, so no final dot follows a part of a
// message, or leaves when its reply could not be read.
func (w *wire) Write(p []byte) (int, error) {
	if w.writeErr = cmp.Or(w.writeErr, w.readErr); w.writeErr != nil {
		return 0, w.writeErr
	}
	n, err := w.Conn.Write(p)
	w.heard, w.writeErr = w.heard[:0], err
	return n, err
}

func (w *wire) broken() bool { return w.readErr != nil || w.writeErr != nil }
