package client

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strings"
)

const (
	defaultHost = "127.0.0.1"
	defaultPort = "8525"
)

// ParseURL reads a gateway's URL, or an address that it listens on, such as 8525
// or :8525. Empty text means the default. The error reads on from the name of
// the setting, and repeats none of the text, which may hold a password.
func ParseURL(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	bare := !strings.Contains(text, "://")
	if strings.Trim(text, "0123456789") == "" {
		text = ":" + text
	}
	if bare {
		text = "http://" + text
	}

	u, err := url.Parse(text)
	switch {
	case err != nil, u.Scheme != "http" && u.Scheme != "https", u.Host == "", u.RawQuery != "", u.Fragment != "":
		return nil, errors.New("is not a URL like http://127.0.0.1:8525")
	case u.User != nil:
		return nil, errors.New("may not hold a name or password; the key goes in MAILOVER_API_KEY")
	}

	host, port := u.Hostname(), u.Port()
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = defaultHost // A gateway on every interface is on this one.
	}
	if bare {
		port = cmp.Or(port, defaultPort)
	}
	return &url.URL{
		Scheme: u.Scheme,
		Host:   strings.TrimSuffix(net.JoinHostPort(host, port), ":"),
		Path:   strings.TrimSuffix(strings.TrimRight(u.Path, "/"), "/v1"),
	}, nil
}

// IsLoopback reports whether u names this machine.
func IsLoopback(u *url.URL) bool {
	return strings.EqualFold(u.Hostname(), "localhost") || net.ParseIP(u.Hostname()).IsLoopback()
}
