package dashboard

import (
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/mailover/mailover/config"
)

const signInPath = Path + "/sign-in"

type signInView struct {
	Next    string
	Refused bool
}

// identify sets the visit's client, if one of its keys in force signed the cookie.
func (v *visit) identify() {
	value := v.cookie(signInCookie)
	client := v.d.opts.Config().Clients[value.field("client")]
	for _, key := range client.Keys {
		if signInCookie.holds(key, value) {
			v.client, v.api = client, caller{v.d.opts.API, key}
		}
	}
}

func (v *visit) signedIn() bool { return v.client.Name != "" }

// askForKey leads to the sign-in page, and from there back to the page that was asked for.
func (v *visit) askForKey() error {
	next := v.r.URL.RequestURI()
	if v.r.Method == http.MethodPost {
		next = v.r.Referer()
	}
	if next = ownPage(next); next == Path {
		return v.redirect(signInPath)
	}
	return v.redirect(link(signInPath, url.Values{"next": {next}}))
}

func (v *visit) signInPage() error {
	next := ownPage(v.r.FormValue("next"))
	if v.signedIn() {
		return v.redirect(next)
	}
	return v.render(http.StatusOK, "signin", "Sign in", signInView{Next: next})
}

func (v *visit) signIn() error {
	v.client = config.Client{} // a refusal is shown without the frame of an earlier sign-in
	key, next := v.field("key"), ownPage(v.field("next"))
	client, known := v.d.opts.ClientWithKey(key)
	if !known {
		return v.render(http.StatusForbidden, "signin", "Sign in", signInView{Next: next, Refused: true})
	}
	v.setCookie(signInCookie, signInCookie.seal(key, url.Values{"client": {client.Name}}))
	v.logger().Info("signed in to the dashboard", "client", client.Name)
	return v.redirect(next)
}

func (v *visit) signOut() error {
	v.setCookie(signInCookie, "")
	return v.redirect(signInPath)
}

// ownPage keeps the path and query of a target within the dashboard. Any other
// gives the overview, so that no link can use a redirect to lead elsewhere.
func ownPage(target string) string {
	u, err := url.Parse(target)
	if err != nil || !strings.HasPrefix(path.Clean(u.Path)+"/", Path+"/") {
		return Path
	}
	return (&url.URL{Path: path.Clean(u.Path), RawQuery: u.RawQuery}).String()
}
