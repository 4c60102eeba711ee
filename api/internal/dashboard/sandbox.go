package dashboard

import (
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/mailover/mailover/internal/sandbox"
	"github.com/mailover/mailover/internal/wire"
)

const sandboxPath = Path + "/sandbox"

type sandboxView struct {
	StandIns []sandbox.ProviderStatus
	Faults   []sandbox.FaultInfo
	Mail     []arrival
	// Traffic is how much longer test traffic will run.
	Traffic time.Duration
}

// arrival is a mail that a stand-in took, and the URL of its page.
type arrival struct {
	sandbox.Mail
	Link string
}

func (v *visit) standIns() ([]sandbox.ProviderStatus, error) {
	list, err := get[sandbox.ProviderList](v, "/sandbox/providers", nil)
	return list.Data, err
}

func (v *visit) sandbox() error {
	standIns, err := v.standIns()
	if err != nil {
		return err
	}
	mail, err := get[sandbox.MailList](v, "/sandbox/mail", url.Values{"limit": {"25"}})
	if err != nil {
		return err
	}
	view := sandboxView{StandIns: standIns, Faults: sandbox.Faults(), Traffic: v.d.traffic.left()}
	for _, m := range mail.Data {
		query := url.Values{"provider": {m.Provider}, "id": {m.ID}, "recipient": m.Recipients[:min(1, len(m.Recipients))]}
		view.Mail = append(view.Mail, arrival{m, link(sandboxPath+"/mail", query)})
	}
	return v.render(http.StatusOK, "sandbox", "Sandbox", view)
}

// arrived returns the mail that the URL names.
func (v *visit) arrived() (sandbox.Mail, error) {
	query := v.query()
	list, err := get[sandbox.MailList](v, "/sandbox/mail", with(query, "id", "", "limit", "1000"))
	if err != nil {
		return sandbox.Mail{}, err
	}
	for _, m := range list.Data {
		if m.ID == query.Get("id") {
			return m, nil
		}
	}
	return sandbox.Mail{}, refusal(http.StatusNotFound, "the stand-in no longer has this mail")
}

func (v *visit) arrival() error {
	m, err := v.arrived()
	if err != nil {
		return err
	}
	return v.render(http.StatusOK, "content", "Mail", contentView{
		Content: contentOf(&m), Origin: "As it arrived at " + m.Provider + ", " + clock(m.Time),
		Back: sandboxPath, BackLabel: "Sandbox", Frame: link(sandboxPath+"/body", v.query()),
	})
}

func (v *visit) arrivalBody() error {
	m, err := v.arrived()
	if err == nil {
		v.sendBody(new(contentOf(&m)))
	}
	return err
}

func contentOf(m *sandbox.Mail) wire.Content {
	addresses := func(given []sandbox.Address) (all []wire.Address) {
		for _, a := range given {
			all = append(all, wire.Address(a))
		}
		return all
	}
	c := wire.Content{
		From: wire.Address(m.From), To: addresses(m.To), Cc: addresses(m.Cc), ReplyTo: addresses(m.ReplyTo),
		Subject: m.Subject, Text: m.Text, HTML: m.HTML, Headers: map[string]string{}, Notes: m.Defects,
	}
	for name, values := range m.Headers {
		c.Headers[name] = strings.Join(values, ", ")
	}
	for _, a := range m.Attachments {
		c.Attachments = append(c.Attachments, wire.Attachment{
			Filename: a.Filename, Content: a.Content, ContentType: a.ContentType, ContentID: a.ContentID,
		})
	}
	return c
}

func (v *visit) setFault() error {
	request := sandbox.FaultRequest{Fault: sandbox.Fault(v.field("fault"))}
	return v.finish(v.api.call(v.r.Context(), http.MethodPut, "/sandbox/providers/"+v.segment("name")+"/fault", request, nil), "")
}

func (v *visit) switchTraffic() error {
	if !v.isAdmin() {
		return errNotAdmin
	}
	if v.field("traffic") == "stop" {
		v.d.traffic.stop()
	} else {
		v.d.traffic.start(v.api)
	}
	return v.finish(nil, "")
}
