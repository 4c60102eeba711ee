package httpcall

import (
	"errors"
	"net/url"
	"strings"

	"github.com/mailover/mailover/providers/internal/adapt"
)

// BaseURL checks a provider's address and returns it without a trailing slash.
// Its errors end with a remedy, and never quote the address, which may hold a
// password.
func BaseURL(raw string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	switch {
	case err != nil, u.Scheme != "https" && u.Scheme != "http", u.Hostname() == "":
		return "", errors.New("is not a web address; write it as https://host")
	case u.User != nil:
		return "", errors.New("holds a user name or password; remove the part before the @")
	case u.RawQuery != "" || u.ForceQuery || u.Fragment != "":
		return "", errors.New("has a query or fragment; remove everything from the ? or #")
	case u.Scheme == "http" && !adapt.IsLoopback(u.Hostname()):
		return "", errors.New("would send mail and credentials unencrypted; use https, or http to localhost only")
	}
	u.Host = strings.ToLower(u.Host)
	return strings.TrimRight(u.String(), "/"), nil
}
