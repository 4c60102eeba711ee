package dashboard

import (
	"net/http"

	"github.com/mailover/mailover/config"
	"github.com/mailover/mailover/deliverylog"
	"github.com/mailover/mailover/internal/wire"
)

type messageView struct {
	wire.Message
	// Headline says where the message stands, and Remarks what else to know.
	Headline string
	Tone     tone
	Remarks  []string
	Steps    []step

	Providers                       []string
	MayCancel, MayRetry, MayResolve bool
	// Force is set if a retry risks a second copy.
	Force bool
}

func (v *visit) messagePath() string { return apiMessages + "/" + v.segment("id") }

func (v *visit) message() error {
	m, err := get[wire.Message](v, v.messagePath(), nil)
	if err != nil {
		return err
	}
	providers, err := v.providers()
	if err != nil {
		return err
	}
	status := deliverylog.Status(m.Status)
	sentIt := m.Client == v.client.Name && v.client.Can(config.ScopeSend)
	return v.render(http.StatusOK, "message", "Message", messageView{
		Message: m, Headline: headline(&m), Tone: toneOfMessage(&m), Remarks: remarks(&m, providers.Data), Steps: steps(&m),
		Providers:  namesOf(providers.Data),
		MayCancel:  status == deliverylog.Queued && (sentIt || v.isAdmin()),
		MayRetry:   mayRetry(&m) && v.isAdmin(),
		MayResolve: status == deliverylog.Uncertain && v.isAdmin(),
		Force:      status == deliverylog.Sent || status == deliverylog.Uncertain,
	})
}

func mayRetry(m *wire.Message) bool {
	return deliverylog.Status(m.Status).Ended() && m.ContentDroppedAt.IsZero()
}

func (v *visit) retry() error {
	return v.act("retry", wire.RetryRequest{Force: v.field("force") != "", Via: v.field("via")}, "The message was queued again.")
}

func (v *visit) cancel() error { return v.act("cancel", nil, "The message was withdrawn.") }

func (v *visit) resolve() error {
	status := v.field("status")
	return v.act("resolve", wire.ResolveRequest{Status: status}, "The message was resolved as "+status+".")
}

func (v *visit) act(action string, request any, success string) error {
	return v.finishAt(messagesPath+"/"+v.segment("id"), v.post(v.messagePath()+"/"+action, request, nil), success)
}
