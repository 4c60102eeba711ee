package dashboard

import (
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"
)

const (
	cookieName = "mailover_session"
	signInPath = Path + "/sign-in"
)

type signInView struct {
	Next    string
	Refused bool
}

// identify sets the visit's session and client, if it has any. The key is looked
// up on every request, so that removing it ends its sessions.
func (v *visit) identify() {
	cookie, err := v.r.Cookie(cookieName)
	if err != nil {
		return
	}
	s := v.d.sessions.find(cookie.Value)
	if s == nil {
		return
	}
	client, known := v.d.opts.ClientWithKey(s.key)
	if !known {
		v.d.sessions.end(s)
		return
	}
	v.session, v.client, v.api = s, client, caller{v.d.opts.API, s.key}
}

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
	if v.session != nil {
		return v.redirect(next)
	}
	return v.render(http.StatusOK, "signin", "Sign in", signInView{Next: next})
}

func (v *visit) signIn() error {
	if v.session != nil {
		v.d.sessions.end(v.session)
		v.session = nil
	}
	key, next := v.field("key"), ownPage(v.field("next"))
	client, known := v.d.opts.ClientWithKey(key)
	if !known {
		return v.render(http.StatusForbidden, "signin", "Sign in", signInView{Next: next, Refused: true})
	}
	v.setCookie(v.d.sessions.begin(client.Name, key), sessionLife)
	v.d.opts.Logger.Info("signed in to the dashboard", "client", client.Name)
	return v.redirect(next)
}

func (v *visit) signOut() error {
	v.d.sessions.end(v.session)
	v.setCookie("", -time.Second)
	return v.redirect(signInPath)
}

func (v *visit) setCookie(token string, life time.Duration) {
	http.SetCookie(v.w, &http.Cookie{
		Name: cookieName, Value: token, Path: Path, MaxAge: int(life.Seconds()),
		// Lax lets a link in an alert open its page. No GET changes anything.
		HttpOnly: true, SameSite: http.SameSiteLaxMode,
		// Behind a proxy that ends TLS, only the browser's Origin tells of it.
		Secure: v.r.TLS != nil || strings.HasPrefix(v.r.Header.Get("Origin"), "https://"),
	})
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
