package adapt

import (
	"net/netip"
	"strings"
	"unicode/utf8"
)

// IsLoopback reports whether host is this machine, so that credentials may go
// to it unencrypted.
func IsLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// IsASCII reports whether text has only 7-bit bytes.
func IsASCII[T string | []byte](text T) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}
