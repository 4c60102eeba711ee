package suppressioncsv

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxLineBytes = 64 << 10
	// maxRecordLines bounds the search for the quote that ends a cell.
	maxRecordLines = 100
)

// record is a row of cells, and the line that it starts on.
type record struct {
	line  int
	cells []string
}

// cell is empty for a column that the record does not have.
func (r record) cell(column int) string {
	if column < 0 || column >= len(r.cells) {
		return ""
	}
	return r.cells[column]
}

func (r record) blank() bool { return strings.Join(r.cells, "") == "" }

// records splits a file as RFC 4180 does. It is not encoding/csv because of the
// stray quotes in bounce messages and names: there, one either fails its row or
// swallows the rows after it unseen. Here it is text.
type records struct {
	scanner *bufio.Scanner
	// ahead has the lines that are read and not yet used, which follow line number used.
	ahead []string
	used  int
}

func newRecords(r io.Reader) *records {
	scanner := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	scanner.Buffer(nil, maxLineBytes)
	scanner.Split(scanLines)
	return &records{scanner: scanner}
}

// scanLines also ends a line at a lone CR, as spreadsheets on a Mac may write it.
func scanLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if i := bytes.IndexAny(data, "\r\n"); i >= 0 && i+1 < len(data) && data[i] == '\r' && data[i+1] != '\n' {
		return i + 1, data[:i], nil
	}
	return bufio.ScanLines(data, atEOF)
}

// has reports whether there are more than n lines ahead.
func (r *records) has(n int) bool {
	for len(r.ahead) <= n && r.scanner.Err() == nil && r.scanner.Scan() {
		r.ahead = append(r.ahead, r.scanner.Text())
	}
	return len(r.ahead) > n
}

func (r *records) err() error {
	if errors.Is(r.scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than %d KiB; is this CSV?", r.used+len(r.ahead)+1, maxLineBytes>>10)
	}
	return r.scanner.Err()
}

// next uses up a record, if there is one.
func (r *records) next(separator string) (record, bool) {
	if !r.has(0) {
		return record{}, false
	}
	rec, lines := r.at(0, separator)
	r.ahead, r.used = r.ahead[lines:], r.used+lines
	return rec, true
}

// head returns up to n records that are not blank, and leaves them unused.
func (r *records) head(n int, separator string) (head []record) {
	for i := 0; len(head) < n && i < n*maxRecordLines && r.has(i); {
		rec, lines := r.at(i, separator)
		if i += lines; !rec.blank() {
			head = append(head, rec)
		}
	}
	return head
}

// at returns the record that starts on a line ahead, and how many lines it takes.
func (r *records) at(first int, separator string) (rec record, lines int) {
	rec.line = r.used + first + 1
	text, last := r.ahead[first], first
	for more := true; more; {
		cell, rest, end, quoted := r.quoted(text, last, separator)
		if quoted {
			last = end
			text, more = strings.CutPrefix(rest, separator)
		} else {
			cell, text, more = cutPlain(text, separator)
		}
		rec.cells = append(rec.cells, clean(cell))
	}
	return rec, last - first + 1
}

// quoted reads a cell in quotes from text, the rest of a line ahead, and from the
// lines after it. ok is false unless the quotes enclose the whole cell.
func (r *records) quoted(text string, line int, separator string) (cell, rest string, last int, ok bool) {
	if text, ok = strings.CutPrefix(strings.TrimLeft(text, " "), `"`); !ok {
		return "", "", 0, false
	}
	var content strings.Builder
	for last = line; ; {
		before, after, found := strings.Cut(text, `"`)
		content.WriteString(before)
		switch {
		case found && strings.HasPrefix(after, `"`):
			content.WriteByte('"')
			text = after[1:]
		case found:
			rest = strings.TrimLeft(after, " ")
			return content.String(), rest, last, rest == "" || strings.HasPrefix(rest, separator)
		case last-line < maxRecordLines && r.has(last+1):
			content.WriteByte('\n')
			last++
			text = r.ahead[last]
		default:
			return "", "", 0, false
		}
	}
}

// cutPlain cuts a cell off text, keeping together a name as in "Lee, Ann" <ann@example.com>.
func cutPlain(text, separator string) (cell, rest string, more bool) {
	name := 0
	if strings.HasPrefix(strings.TrimLeft(text, " "), `"`) {
		name = max(0, strings.Index(text, `" <`))
	}
	cell, rest, more = strings.Cut(text[name:], separator)
	return text[:name] + cell, rest, more
}
