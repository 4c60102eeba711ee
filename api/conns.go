package api

import (
	"container/list"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// The most connections of a port. Each has its own, so that strangers at the
// events port cannot take those of clients.
const (
	maxConns      = 10_000
	maxEventConns = 2_000
)

// conns bounds the connections of a port. At the limit, a new one takes the place
// of the one that has been idle longest, or else is closed unread.
type conns struct {
	limit int

	mu sync.Mutex
	// open has each connection's place in idle, which is nil while it is busy.
	open map[net.Conn]*list.Element
	idle list.List
}

func newConns(limit int) *conns {
	return &conns{limit: limit, open: map[net.Conn]*list.Element{}}
}

// follow is an http.Server's ConnState.
func (cs *conns) follow(c net.Conn, state http.ConnState) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if known := cs.forget(c); !known && state != http.StateNew {
		return // it was cut
	}
	switch state {
	case http.StateNew:
		if len(cs.open) < cs.limit || cs.cutIdle() {
			cs.open[c] = nil
		} else {
			cut(c)
		}
	case http.StateActive:
		cs.open[c] = nil
	case http.StateIdle:
		cs.open[c] = cs.idle.PushBack(c)
	case http.StateClosed, http.StateHijacked:
	}
}

func (cs *conns) forget(c net.Conn) (known bool) {
	place, known := cs.open[c]
	if place != nil {
		cs.idle.Remove(place)
	}
	delete(cs.open, c)
	return known
}

func (cs *conns) cutIdle() bool {
	oldest := cs.idle.Front()
	if oldest == nil {
		return false
	}
	c := oldest.Value.(net.Conn)
	cs.forget(c)
	cut(c)
	return true
}

// cut closes c beneath its TLS, whose farewell could block.
func cut(c net.Conn) {
	if secure, ok := c.(*tls.Conn); ok {
		c = secure.NetConn()
	}
	_ = c.Close() // it may be closed already
}
