package wire

import (
	"slices"
	"strings"
)

// HasCode reports whether a reply's words already have its code, as a mail server's do.
func HasCode(detail, code string) bool {
	return slices.Contains(strings.FieldsFunc(detail, func(r rune) bool { return strings.ContainsRune(" -:;#()", r) }), code)
}
