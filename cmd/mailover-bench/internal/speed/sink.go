package speed

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
)

// recipientWithin is how far into a request's body its recipient must be.
const recipientWithin = 8 << 10

// sink answers as SendGrid does, and reads only a request's length and recipient.
type sink struct {
	listener net.Listener
	// arrivals is nil while the sink is down, and answers 503.
	arrivals atomic.Pointer[arrivals]
	cancel   context.CancelFunc
	serving  sync.WaitGroup
}

func startSink() (*sink, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	s := &sink{listener: l, cancel: cancel}
	s.serving.Go(func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			s.serving.Go(func() {
				hangUp := func() { _ = conn.Close() }
				defer hangUp()
				defer context.AfterFunc(ctx, hangUp)()
				_ = s.serve(conn) // a broken call shows as a lost message or a copy
			})
		}
	})
	return s, nil
}

func (s *sink) url() string { return "http://" + s.listener.Addr().String() }

func (s *sink) expect(messages int) *arrivals {
	a := expect(messages)
	s.arrivals.Store(a)
	return a
}

func (s *sink) close() {
	_ = s.listener.Close() // nothing is lost
	s.cancel()
	s.serving.Wait()
}

func (s *sink) serve(conn net.Conn) error {
	in := bufio.NewReaderSize(conn, 4*recipientWithin)
	var reply []byte
	for {
		h, err := readHead(in)
		if err != nil {
			return err
		}
		start, err := in.Peek(min(h.length, recipientWithin))
		if err != nil {
			return err
		}
		number := numberIn(start)
		if _, err := in.Discard(h.length); err != nil {
			return err
		}
		if a := s.arrivals.Load(); a == nil {
			reply = append(reply[:0], "HTTP/1.1 503 Service Unavailable"...)
		} else {
			a.add(number)
			reply = appendToken(append(reply[:0], "HTTP/1.1 202 Accepted\r\nX-Message-Id: "...), 0, number)
		}
		reply = append(reply, "\r\nContent-Length: 0\r\n\r\n"...)
		if _, err := conn.Write(reply); err != nil {
			return err
		}
	}
}

// head is the little that matters of a request's or a reply's header.
type head struct {
	// status is 0 in a request.
	status, length, retryAfter int
	chunked                    bool
}

// readHead knows only the spellings of package net/http, which wrote the header.
func readHead(in *bufio.Reader) (h head, err error) {
	for {
		line, err := in.ReadSlice('\n')
		if err != nil {
			return h, err
		}
		name, value, found := bytes.Cut(bytes.TrimSpace(line), []byte(" "))
		if !found {
			return h, nil
		}
		switch string(name) {
		case "HTTP/1.1":
			h.status, err = strconv.Atoi(string(value[:min(3, len(value))]))
		case "Content-Length:":
			h.length, err = strconv.Atoi(string(value))
		case "Retry-After:":
			h.retryAfter, err = strconv.Atoi(string(value))
		case "Transfer-Encoding:":
			h.chunked = true
		}
		if err != nil {
			return h, errors.Join(errors.New("read a header"), err)
		}
	}
}
