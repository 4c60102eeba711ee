package email

import (
	"bytes"
	"slices"
)

// MIMEFor returns MIME in a form that an SMTP server takes; eightBit says
// whether that offers 8BITMIME (RFC 6152).
//
// It differs from MIME only for a Raw message with a NUL, a line over 998 bytes
// or unwelcome 8-bit data. Each such part gets a new transfer encoding and
// keeps its content, and recoded is set. A signed part stays as it is, whatever
// it holds.
func (m *Message) MIMEFor(eightBit bool) (data []byte, recoded bool) {
	if m.Raw == nil || travels(m.Raw.Body, eightBit) {
		return m.MIME(), false
	}
	root := m.Raw.entity()
	if recoded = root.recode(eightBit); recoded && !root.header.has("MIME-Version") {
		root.header.set("MIME-Version: 1.0")
	}
	return m.rawMIME(root.header, root.body), recoded
}

// travels reports whether data is 7bit, or 8bit where that is allowed (RFC 2045, 2.7 and 2.8).
func travels(data []byte, eightBit bool) bool {
	for line := range bytes.Lines(data) {
		if len(line) > maxLine && len(bytes.TrimSuffix(line, []byte(crlf))) > maxLine {
			return false
		}
	}
	return bytes.IndexByte(data, 0) < 0 && (eightBit || isASCII(data))
}

// recode gives e a new header and body where needed, and reports whether it did.
func (e *entity) recode(eightBit bool) bool {
	switch {
	case travels(e.body, eightBit), e.unread, e.mediaType == "multipart/signed":
		return false
	case e.parts != nil:
		return e.recodeParts(eightBit)
	}
	content, err := e.content()
	if err != nil {
		return false
	}
	w := &writer{}
	if e.isText() && !e.isEncoded() {
		e.header.set(transferEncoding + ": quoted-printable")
		w.quotedPrintable(content)
	} else {
		e.header.set(transferEncoding + ": base64")
		w.base64(content)
	}
	e.body = w.Bytes()
	return true
}

func (e *entity) recodeParts(eightBit bool) bool {
	w, copied := &writer{}, 0
	for _, part := range e.parts {
		written := slices.Clone(part.header)
		if !travels([]byte(written.String()), eightBit) {
			for i, f := range written {
				part.header[i] = f.mended(part.params["charset"])
			}
		}
		if !part.recode(eightBit) && slices.Equal(part.header, written) {
			continue
		}
		if e.mediaType == attachedMessage && !part.header.has("MIME-Version") {
			part.header.set("MIME-Version: 1.0")
		}
		w.Write(e.body[copied:part.start])
		w.line(part.header.String())
		w.Write(part.body)
		copied = part.end
	}
	if w.Len() == 0 {
		return false
	}
	w.Write(e.body[copied:])
	e.body = w.Bytes()
	return true
}
