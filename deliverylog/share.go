package deliverylog

import (
	"hash/crc32"
)

// Share is one node's part of something that is divided among them. Its zero value is all.
type Share struct{ Index, Of int }

// Has reports whether the thing with this name falls to the node.
func (s Share) Has(name string) bool {
	return s.Of <= 1 || int(crc32.ChecksumIEEE([]byte(name))%uint32(s.Of)) == s.Index
}

// Part returns the node's part of a number. The parts add up to the whole.
func (s Share) Part(whole int) int {
	of := max(1, s.Of)
	return (whole + of - 1 - s.Index) / of
}
