package submission

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/emersion/go-smtp"
)

// What a client may send at each stage.
const (
	strangerBytes = 64 << 10
	// commandBytes has room for a line of 1,000 bytes for each recipient.
	commandBytes = 1 << 20
	// textBytes lets a message that is too large reach its end, and hear why.
	textBytes = 2 * maxMessageBytes
)

// conn lies under go-smtp and TLS. It bounds the time and the bytes of each stage
// of the dialogue, and makes a failed read final: go-smtp would carry on, and take
// the rest of a message for commands.
type conn struct {
	net.Conn
	open *conns

	mu        sync.Mutex
	allowance int64
	// clear is set while it is certain that the client speaks no TLS.
	clear bool
	// inMail is set from MAIL to the end of its message.
	inMail bool
	// probing has reads fail at once, and harmlessly.
	probing bool
	// farewell is nil until the connection has ended.
	farewell *smtp.SMTPError
}

func connUnder(c net.Conn) *conn {
	if secure, ok := c.(*tls.Conn); ok {
		c = secure.NetConn()
	}
	return c.(*conn)
}

func (c *conn) locked(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

// expect begins a stage.
func (c *conn) expect(within time.Duration, bytes int64) {
	c.locked(func() { c.allowance = bytes })
	c.extend(within)
}

func (c *conn) extend(within time.Duration) {
	c.locked(func() {
		if c.farewell == nil {
			_ = c.Conn.SetReadDeadline(time.Now().Add(within)) // If it is closed, the next read says so.
		}
	})
}

// end stops all reading. A reply that is due is still written, and then the farewell.
func (c *conn) end(farewell *smtp.SMTPError) {
	c.locked(func() {
		c.farewell = cmp.Or(c.farewell, farewell)
		_ = c.Conn.SetReadDeadline(time.Now()) // If it is closed, no read is waiting.
	})
}

// SetReadDeadline sets none, or a client could stay for ever by sending NOOP.
// go-smtp calls it before each command, so it is where those are stopped that
// were buffered before the end.
func (c *conn) SetReadDeadline(time.Time) (err error) {
	c.locked(func() {
		if c.farewell != nil {
			err = net.ErrClosed
		}
	})
	return err
}

// Read never returns io.EOF, which go-smtp would take for the end of a BDAT chunk.
func (c *conn) Read(p []byte) (int, error) {
	if err := c.refusal(); err != nil {
		return 0, err
	}
	n, err := c.Conn.Read(p)
	c.locked(func() { c.allowance -= int64(n) })
	switch {
	case err == nil:
		return n, nil
	case errors.Is(err, os.ErrDeadlineExceeded):
		c.end(replySlow)
	default:
		c.end(replyBroken)
	}
	return 0, c.refusal()
}

// refusal returns the error of a read that may not be made.
func (c *conn) refusal() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.allowance <= 0 {
		c.farewell = cmp.Or(c.farewell, replyVerbose)
	}
	switch {
	case c.probing:
		return os.ErrDeadlineExceeded
	case c.farewell == nil:
		return nil
	case c.inMail:
		return c.farewell // In a message, go-smtp answers any other error with 554.
	}
	return net.ErrClosed
}

func (c *conn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if err != nil {
		c.end(replyBroken)
	}
	return n, err
}

// sayFarewell tells the client why the connection has ended, if it has, through
// the layer that the client speaks.
func (c *conn) sayFarewell(through net.Conn) {
	var r *smtp.SMTPError
	if c.locked(func() { r = c.farewell }); r == nil || r == replyBroken {
		return
	}
	_ = through.SetWriteDeadline(time.Now().Add(writeTimeout)) // The write fails too, and nobody is left to tell.
	fmt.Fprintf(through, "%d %d.%d.%d %s\r\n", r.Code, r.EnhancedCode[0], r.EnhancedCode[1], r.EnhancedCode[2], r.Message)
}

// Close says farewell where no session has begun, which would do so itself.
func (c *conn) Close() error {
	var inClear bool
	if c.locked(func() { inClear = c.clear }); inClear {
		c.sayFarewell(c.Conn)
	}
	c.open.remove(c)
	return c.Conn.Close()
}

// closedByPeer reports whether the client has closed the TLS on top of c. That
// happens above Read, and go-smtp takes it for the end of the last BDAT chunk.
// Only a read can tell, so if one finds a pipelined command, the connection ends.
func (c *conn) closedByPeer(secure *tls.Conn) bool {
	c.locked(func() { c.probing = true })
	n, err := secure.Read(make([]byte, 1))
	c.locked(func() { c.probing = false })
	if n > 0 {
		c.end(replyReconnect)
	}
	return n == 0 && !errors.Is(err, os.ErrDeadlineExceeded)
}
