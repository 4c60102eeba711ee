//go:build !unix

package httpcall

import "net"

// closeIfHungUp needs a peek that does not block. Without one, a hang-up counts
// once net/http has noticed it.
func closeIfHungUp(net.Conn) {}
