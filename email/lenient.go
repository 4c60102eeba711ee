package email

import (
	"bytes"
	"mime"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/jhillyerd/enmime/v2/mediatype"
	"golang.org/x/net/html/charset"
)

// This file reads what programs really write, which a mail reader would show
// although it breaks the grammar.

// legacyCharset is what mail readers assume of 8-bit text that is not UTF-8.
const legacyCharset = "windows-1252"

var (
	looseAddress = regexp.MustCompile(`(?:([^<>@]*)<\s*)?([^\s<>,;:()"]+@[^\s<>,;()"]+)`)
	looseName    = regexp.MustCompile(`^([^<>]+)<|\(([^()]+)\)`)
)

// mendLines ends every line in CRLF, the last one too. Sound data is not copied.
func mendLines(data []byte) []byte {
	breaks := bytes.Count(data, []byte(crlf))
	if bytes.Count(data, []byte("\r")) != breaks || bytes.Count(data, []byte("\n")) != breaks {
		// CR CR LF comes of converting CRLF as if it were LF.
		data = []byte(withCRLF(strings.ReplaceAll(string(data), "\r\r\n", crlf)))
	}
	if len(data) > 0 && !bytes.HasSuffix(data, []byte(crlf)) {
		data = append(slices.Clip(data), crlf...)
	}
	return data
}

// mended returns f in a form that needs no SMTPUTF8 and fits its lines, if it
// has one. label is the charset to read it in, unless it is UTF-8.
func (f rawField) mended(label string) rawField {
	fits := linesFit(string(f)) && !strings.Contains(string(f), "\x00")
	if fits && isASCII(f) {
		return f
	}
	name, value, isUTF8 := f.name(), f.value(), utf8.ValidString(string(f))
	if !isUTF8 {
		value = toUTF8([]byte(value), label)
	}
	value = withoutControls(value)

	field := foldField(name, value, "", preferredLine)
	switch {
	case isASCII(value) && linesFit(field), f.is(smtpAPI):
	case f.is("Subject"):
		field = subjectField(decodeLine(value))
	case f.is("Content-Type"), f.is("Content-Disposition"):
		if formatted := mime.FormatMediaType(parseMediaType(value)); formatted != "" {
			field = foldField(name, formatted, ";", preferredLine)
		}
	case slices.ContainsFunc([]string{"From", "To", "Cc", "Reply-To"}, f.is), syntaxOf(name) == mailboxes:
		list, _ := readAddresses(value)
		if fits && isUTF8 && !allASCII(list) {
			return f // it needs SMTPUTF8 in any form
		}
		if field = encodedField(name, decodeLine(value)); len(list) > 0 {
			field = addressField(name, list)
		}
	default:
		if clean, err := cleanValue(Header{Name: name, Value: decodeLine(value)}); err == nil {
			field = Header{Name: name, Value: clean}.field()
		}
	}
	return rawField(field + crlf)
}

// readAddresses returns the addresses that a header's value holds. sound is
// false if they had to be picked out of it.
func readAddresses(value string) (list []Address, sound bool) {
	if !strings.Contains(value, "@") {
		return nil, false
	}
	parsed, err := addressParser.ParseList(value)
	for _, p := range parsed {
		p.Name = truncate(decodeLine(p.Name), maxName) // some put encoded words in quotes
		if a, err := fromParsed(p); err == nil {
			list = append(list, a)
		}
	}
	if err == nil {
		return list, len(list) == len(parsed)
	}
	for _, match := range looseAddress.FindAllStringSubmatch(value, -1) {
		if a, err := NewAddress(plainName(match[1]), match[2]); err == nil {
			list = append(list, a)
		}
	}
	return list, false
}

// nameWithoutAddress finds the name in "root (Cron Daemon)" or "Scanner <scan>".
func nameWithoutAddress(value string) string {
	if match := looseName.FindStringSubmatch(value); match != nil {
		return plainName(match[1] + match[2])
	}
	return ""
}

func plainName(written string) string {
	return truncate(decodeLine(strings.Trim(written, ",;\" \t")), maxName)
}

// decodeLine returns a header's value as one line of plain text. Words in an
// unknown charset stay encoded.
func decodeLine(value string) string {
	if decoded, err := wordDecoder.DecodeHeader(value); err == nil {
		value = decoded
	}
	return withoutControls(value)
}

// withoutControls also replaces bytes that are not UTF-8.
func withoutControls(text string) string {
	return trim(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text))
}

func truncate(text string, characters int) string {
	if utf8.RuneCountInString(text) <= characters {
		return text
	}
	return trim(string([]rune(text)[:characters]))
}

// parseMediaType reads a Content-Type or a Content-Disposition. Where the
// parameters cannot be read, it returns the type alone.
func parseMediaType(value string) (string, map[string]string) {
	if value != "" && len(value) <= maxHeaderValue {
		if mediaType, params, err := mime.ParseMediaType(value); err == nil {
			return mediaType, params
		}
		if mediaType, params, _, err := mediatype.Parse(value); err == nil {
			return mediaType, params
		}
	}
	return Attachment{ContentType: value}.MediaType(), nil
}

// knownCharset excludes those that the library would turn into a single U+FFFD.
func knownCharset(label string) bool {
	_, name := charset.Lookup(label)
	return name != "" && name != "replacement"
}

// toUTF8 decodes text. Programs such as cron label UTF-8 as ASCII or not at
// all, and ASCII is looked up as legacyCharset.
func toUTF8(text []byte, label string) string {
	if !knownCharset(label) {
		label = legacyCharset
	}
	encoding, name := charset.Lookup(label)
	if name != legacyCharset || !utf8.Valid(text) {
		text, _ = encoding.NewDecoder().Bytes(text) // decoders replace what they cannot read
	}
	return string(text)
}

func appendOnce(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
