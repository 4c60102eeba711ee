package replytext

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mailover/mailover/email"
)

// place matches "to.1" and "Cc[0]" in the path of a field.
var place = regexp.MustCompile(`(?i)\b(to|cc|bcc)[.\[](\d+)`)

// AddressAt returns the address that a path such as "recipients.to[1].address"
// or "personalizations.0.to.1.email" points at, in the lists that were sent.
func AddressAt(path string, lists map[email.Kind][]email.Address) (address string, ok bool) {
	match := place.FindStringSubmatch(path)
	if match == nil {
		return "", false
	}
	list := lists[email.Kind(strings.ToLower(match[1]))]
	i, err := strconv.Atoi(match[2])
	if err != nil || i >= len(list) {
		return "", false
	}
	return list[i].Email, true
}

var addressLike = regexp.MustCompile(`[^\s<>()\[\],;:"]+@[^\s<>()\[\],;:"]+`)

// SplitAddresses parts a provider's words into the addresses they quote and
// the rest.
func SplitAddresses(words string) (quoted []string, rest string) {
	for _, address := range addressLike.FindAllString(words, -1) {
		if address = strings.Trim(address, "'`.!?"); address != "@" { // as in "must contain '@'"
			quoted = append(quoted, address)
		}
	}
	return quoted, addressLike.ReplaceAllString(words, "")
}

// Blamed returns the recipients meant by a refusal about a recipient's
// address: those it quotes, or the only one if it quotes nobody. Rejection is
// final, so it makes no other guess.
func Blamed(quoted []string, recipients []email.Recipient) []string {
	if len(quoted) == 0 && len(recipients) == 1 {
		return []string{recipients[0].Email}
	}
	var blamed []string
	for _, r := range recipients {
		if slices.ContainsFunc(quoted, func(q string) bool { return strings.EqualFold(q, r.Email) }) {
			blamed = append(blamed, r.Email)
		}
	}
	return blamed
}
