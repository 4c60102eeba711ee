package dashboard

import (
	"fmt"
	"net/url"
)

// maxNoticeRunes keeps a notice in any script within the 4 KiB of a cookie.
const maxNoticeRunes = 300

// notice tells how an action went.
type notice struct {
	Tone tone
	Text string
}

// leaveNotice has the next page show a notice.
func (v *visit) leaveNotice(t tone, text string) {
	fields := url.Values{"tone": {string(t)}, "text": {fmt.Sprintf("%.*s", maxNoticeRunes, text)}}
	v.setCookie(noticeCookie, noticeCookie.seal(v.api.key, fields))
}

// takeNotice returns a notice once, and nil if there is none.
func (v *visit) takeNotice() *notice {
	value := v.cookie(noticeCookie)
	if !noticeCookie.holds(v.api.key, value) {
		return nil
	}
	v.setCookie(noticeCookie, "")
	return &notice{tone(value.field("tone")), value.field("text")}
}
