package dashboard

import (
	"bytes"
	"encoding/base64"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/html"

	"github.com/mailover/mailover/internal/wire"
)

const (
	// bodyPolicy holds even where a body is opened outside its frame: no script, no
	// form, no origin and no request.
	bodyPolicy = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; " +
		"form-action 'none'; base-uri 'none'; frame-ancestors 'self'"

	// maxInlineBytes bounds the images of one body, which can name one file many times.
	maxInlineBytes = 16 << 20
)

// contentView is a mail, as it was submitted or as it arrived at a stand-in.
type contentView struct {
	wire.Content
	// Origin says which of those, and Back leads there.
	Origin, Back, BackLabel string
	// Frame is the URL of the HTML body.
	Frame string
}

func (v *visit) storedContent() (wire.Content, error) {
	if !v.isAdmin() {
		return wire.Content{}, errNotAdmin
	}
	return get[wire.Content](v, v.messagePath()+"/content", nil)
}

func (v *visit) content() error {
	c, err := v.storedContent()
	if err != nil {
		return err
	}
	page := messagesPath + "/" + v.segment("id")
	return v.render(http.StatusOK, "content", "Content", contentView{
		Content: c, Origin: "As it was submitted", Back: page, BackLabel: "Message", Frame: page + "/body",
	})
}

func (v *visit) body() error {
	c, err := v.storedContent()
	if err == nil {
		v.sendBody(&c)
	}
	return err
}

func (v *visit) sendBody(c *wire.Content) {
	v.w.Header().Set("Content-Security-Policy", bodyPolicy)
	v.w.Header().Set("X-DNS-Prefetch-Control", "off")
	body, err := disarm(c)
	if err != nil {
		body = []byte("This HTML is too deeply nested to show.")
	}
	v.send(http.StatusOK, body)
}

// disarm puts a body's inline images into it. It also takes out what bodyPolicy does
// not govern, such as a hint to connect early, which would tell a sender of the visit.
func disarm(c *wire.Content) ([]byte, error) {
	document, err := html.ParseWithOptions(strings.NewReader(c.HTML), html.ParseOptionEnableScripting(false))
	if err != nil {
		return nil, err
	}
	images := inlineImages{files: c.Attachments, room: maxInlineBytes}
	for _, n := range slices.Collect(document.Descendants()) {
		if n.Type != html.ElementNode {
			continue
		}
		if slices.Contains([]string{"link", "meta", "base", "iframe", "frame", "object", "embed"}, n.Data) {
			n.Parent.RemoveChild(n)
		}
		for i, a := range n.Attr {
			switch a.Key {
			case "href":
				n.Attr[i] = html.Attribute{Key: "title", Val: a.Val}
			case "src", "background":
				n.Attr[i].Val = images.resolve(a.Val)
			}
		}
	}
	var out bytes.Buffer
	err = html.Render(&out, document)
	return out.Bytes(), err
}

type inlineImages struct {
	files []wire.Attachment
	room  int
}

// resolve turns a cid: URL (RFC 2392) into a data: URL, and leaves any other as it is.
func (in *inlineImages) resolve(source string) string {
	u, err := url.Parse(strings.TrimSpace(source))
	if err != nil || u.Scheme != "cid" {
		return source
	}
	id, _ := url.PathUnescape(u.Opaque) // empty if malformed
	for _, f := range in.files {
		if id != "" && f.ContentID == id && len(f.Content) <= in.room {
			in.room -= len(f.Content)
			mediaType, _, _ := mime.ParseMediaType(f.ContentType) // a browser can do without
			return "data:" + mediaType + ";base64," + base64.StdEncoding.EncodeToString(f.Content)
		}
	}
	return source
}
