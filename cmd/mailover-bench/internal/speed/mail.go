package speed

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"strconv"
	"strings"
)

const (
	sender      = "shop@example.com"
	messageSize = 4 << 10
	batchSize   = 100
)

// text is messageSize long once its line ends are unescaped.
var text = strings.Repeat(`Thank you for your order. It is on its way, and is due on time.\n`, messageSize/64)

// series is a run of messages, numbered from 1.
type series struct {
	// seed sets its idempotency keys apart from those of any other.
	seed uint64
	// fields, if set, are further JSON members, each with a comma after it.
	fields string
}

func newSeries(fields string) series { return series{seed: rand.Uint64(), fields: fields} }

// appendToken appends digits that look random. Keys and addresses in order would
// flatter the gateway's indexes.
func appendToken(b []byte, seed uint64, number int) []byte {
	var source rand.PCG
	source.Seed(seed, uint64(number))
	var raw [8]byte
	binary.BigEndian.PutUint64(raw[:], source.Uint64())
	return hex.AppendEncode(b, raw[:])
}

func appendRecipient(b []byte, number int) []byte {
	b = append(appendToken(b, 0, number), '.')
	return append(strconv.AppendInt(b, int64(number), 10), inbox...)
}

// appendOpen appends a message without its closing brace.
func (s series) appendOpen(b []byte, number int) []byte {
	b = append(append(b, '{'), s.fields...)
	b = appendToken(append(b, `"idempotency_key":"`...), s.seed, number)
	b = appendRecipient(append(b, `","to":"`...), number)
	b = append(b, `","from":"`+sender+`","subject":"Your order","text":"`...)
	return append(append(b, text...), '"')
}

func (s series) appendMessage(b []byte, number int) []byte {
	return append(s.appendOpen(b, number), '}')
}

func (s series) appendBatch(b []byte, first, last int) []byte {
	b = append(b, `{"messages":[`...)
	for number := first; number <= last; number++ {
		b = append(s.appendMessage(b, number), ',')
	}
	return append(b[:len(b)-1], "]}"...)
}
