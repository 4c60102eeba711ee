package wire

import (
	"cmp"
	"strconv"
	"strings"
	"time"
)

// ParseDuration reads what time.ParseDuration does, whole days such as 7d, and 1d12h.
func ParseDuration(text string) (time.Duration, bool) {
	text = strings.ToLower(strings.TrimSpace(text))
	var days uint64
	if count, rest, found := strings.Cut(text, "d"); found {
		var err error
		if days, err = strconv.ParseUint(count, 10, 16); err != nil {
			return 0, false
		}
		text = cmp.Or(rest, "0")
	}
	d, err := time.ParseDuration(text)
	total := time.Duration(days)*24*time.Hour + d
	return total, err == nil && d >= 0 && total >= 0
}

// ParseSeconds is ParseDuration, and also takes a number with no unit as seconds.
func ParseSeconds(text string) (time.Duration, bool) {
	text = strings.TrimSpace(text)
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	return ParseDuration(text)
}
