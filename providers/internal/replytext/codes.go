package replytext

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

var (
	addresses = regexp.MustCompile(`\S*(@|://)\S*`)
	// A status is picked out of whole runs of numbers, since an IP address can hold one.
	dottedNumbers = regexp.MustCompile(`\d+(\.\d+)+`)
	enhancedCode  = regexp.MustCompile(`^[245]\.\d{1,3}\.\d{1,3}$`)
	replyCode     = regexp.MustCompile(`^(?:smtp; ?)?([245]\d\d)(?:[ :-]|$)`)
)

// Words returns a text in lower case, less addresses and links, which could spell anything.
func Words(text string) string { return addresses.ReplaceAllString(strings.ToLower(text), "") }

// Codes returns the enhanced codes in a mail server's reply, and then its reply code.
func Codes(reply string) []string {
	words := Words(reply)
	codes := slices.DeleteFunc(dottedNumbers.FindAllString(words, -1), func(run string) bool { return !enhancedCode.MatchString(run) })
	if match := replyCode.FindStringSubmatch(words); match != nil {
		codes = append(codes, match[1])
	}
	return codes
}

// Code returns the first of Codes, if there is one.
func Code(reply string) string { return cmp.Or(Codes(reply)...) }
