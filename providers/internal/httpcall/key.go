package httpcall

import "strings"

// KeyProblem says why an API key cannot be sent in a header, or returns "".
func KeyProblem(key string) string {
	switch {
	case key == "":
		return "is required"
	case strings.ContainsFunc(key, func(c rune) bool { return c <= ' ' || c > '~' }):
		return "holds a space or a character that no key has"
	}
	return ""
}
