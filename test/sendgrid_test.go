package test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sendgrid/sendgrid-go"
	"github.com/sendgrid/sendgrid-go/helpers/mail"

	"github.com/mailover/mailover/internal/sandbox"
	"github.com/mailover/mailover/internal/wire"
)

func (g *gateway) sendGridClient() *sendgrid.Client {
	client := sendgrid.NewSendClient(senderKey)
	client.BaseURL = g.url + "/v3/mail/send"
	return client
}

// checkGreetings checks the two mails that both of SendGrid's libraries send.
func (g *gateway) checkGreetings() {
	g.t.Helper()
	eventually(g.t, "both mails arrive", func() bool { return len(g.standIns.Mail()) >= 2 })
	var got []string
	for _, m := range g.standIns.Mail() {
		equal(g.t, "the provider", m.Provider, "smtp2go")
		file := m.Attachments[0]
		equal(g.t, "the shared parts", fmt.Sprintf("%v %v %s %s %s", m.From, m.ReplyTo, m.HTML, file.ContentID, file.Content),
			`{shop@example.com Café} [{help@example.com }] <img src="cid:logo"> logo PNG`)
		got = append(got, fmt.Sprint(m.Subject, ", ", m.Text, m.To, m.Recipients))
	}
	slices.Sort(got)
	equal(g.t, "the mails", strings.Join(got, "\n"),
		"Hello Ann, Dear Ann[{ann@example.com }] [ann@example.com audit@example.com]\nHello Zoë, Dear Zoë[{zoe@example.com Zoë}] [zoe@example.com]")
}

func TestSendGridsGoLibrarySendsWhileSendGridIsDown(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "sendgrid", "smtp2go")
	g.fault("sendgrid", sandbox.Down)

	m := mail.NewV3Mail().SetFrom(mail.NewEmail("Café", "shop@example.com")).SetReplyTo(mail.NewEmail("", "help@example.com"))
	m.Subject = "Hello -name-"
	m.AddContent(mail.NewContent("text/plain", "Dear -name-"), mail.NewContent("text/html", `<img src="cid:logo">`))
	m.AddAttachment(mail.NewAttachment().SetContent(base64.StdEncoding.EncodeToString([]byte("PNG"))).
		SetFilename("logo.png").SetDisposition("inline").SetContentID("logo"))
	ann, zoe := mail.NewPersonalization(), mail.NewPersonalization()
	ann.AddTos(mail.NewEmail("", "ann@example.com"))
	ann.AddBCCs(mail.NewEmail("", "audit@example.com"))
	ann.SetSubstitution("-name-", "Ann")
	zoe.AddTos(mail.NewEmail("Zoë", "zoe@example.com"))
	zoe.SetSubstitution("-name-", "Zoë")

	client := g.sendGridClient()
	client.Headers["Content-Encoding"] = "gzip"
	reply, err := client.SendWithContext(t.Context(), m.AddPersonalizations(ann, zoe))
	must(t, err)
	equal(t, "the reply", fmt.Sprint(reply.StatusCode, reply.Body), "202")
	g.checkGreetings()
	equal(t, "the first message", g.ended(http.Header(reply.Headers).Get("X-Message-Id")).Subject, "Hello Ann")
}

func TestSendGridsNodeLibrarySendsWhileSendGridIsDown(t *testing.T) {
	t.Parallel()
	need(t, "node", "testdata/node/node_modules/@sendgrid/mail")
	script, err := filepath.Abs("testdata/node/sendgrid.js")
	must(t, err)
	g := startGateway(t, "sendgrid", "smtp2go")
	g.fault("sendgrid", sandbox.Down)
	contains(t, g.spawn("", "node", script).exits(0).stdout.String(), "202 msg_", "400 from.email")
	g.checkGreetings()
}

func TestATemplateWaitsForSendGrid(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "sendgrid", "smtp2go")
	g.fault("sendgrid", sandbox.Down)
	p := mail.NewPersonalization()
	p.AddTos(mail.NewEmail("", "ann@example.com"))
	p.SetDynamicTemplateData("total", 42)
	reply, err := g.sendGridClient().SendWithContext(t.Context(),
		mail.NewV3Mail().SetFrom(mail.NewEmail("", "shop@example.com")).SetTemplateID("d-1").AddPersonalizations(p))
	must(t, err)
	id := http.Header(reply.Headers).Get("X-Message-Id")
	g.await(id, "has had two rounds", func(m *wire.Message) bool { return len(m.Attempts) >= 2 })
	equal(t, "calls to the backup", g.counts("smtp2go").Calls, 0)

	g.fault("sendgrid", sandbox.None)
	equal(t, "status", g.ended(id).Status, "sent")
	settings := g.standIns.Mail()[0].Settings
	equal(t, "settings", string(settings["template_id"])+string(settings["dynamic_template_data"]), `"d-1"{"total":42}`)
}
