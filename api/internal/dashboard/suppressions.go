package dashboard

import (
	"net/http"
	"net/url"

	"github.com/mailover/mailover/deliverylog"
	"github.com/mailover/mailover/internal/wire"
)

const (
	suppressionsPath = Path + "/suppressions"
	apiSuppressions  = "/v1/suppressions"
)

type suppressionsView struct {
	Query   url.Values
	Reasons []deliverylog.SuppressionReason
	Entries []wire.Suppression
	Pager   pager
	// Draft is an entry that was refused, kept so that it can be put right.
	Draft wire.SuppressionRequest
	Fault string
}

func (v *visit) suppressions() error { return v.showSuppressions(http.StatusOK, suppressionsView{}) }

func (v *visit) showSuppressions(status int, view suppressionsView) error {
	view.Query, view.Reasons = v.query(), deliverylog.SuppressionReasons()
	list, err := get[wire.List[wire.Suppression]](v, apiSuppressions, view.Query)
	if hasStatus(err, http.StatusBadRequest) {
		status, view.Fault = http.StatusBadRequest, err.Error()
	} else if err != nil {
		return err
	}
	view.Entries, view.Pager = list.Data, newPager(suppressionsPath, view.Query, list.NextCursor)
	return v.render(status, "suppressions", "Suppressions", view)
}

func (v *visit) suppress() error {
	entry := wire.SuppressionRequest{Email: v.field("email"), Client: v.field("client"), Reason: v.field("reason")}
	var result wire.SuppressionsAdded
	err := v.post(apiSuppressions, entry, &result)
	if hasStatus(err, http.StatusUnprocessableEntity) {
		return v.showSuppressions(http.StatusUnprocessableEntity, suppressionsView{Draft: entry, Fault: err.Error()})
	}
	if result.Added == 0 {
		return v.finishAt(suppressionsPath, err, entry.Email+" was on the list already.")
	}
	return v.finishAt(suppressionsPath, err, entry.Email+" is now suppressed.")
}

// lift removes one client's entry for an address or, with no client, all the address's entries.
func (v *visit) lift() error {
	address := v.field("email")
	target := link(apiSuppressions+"/"+url.PathEscape(address), with(nil, "client", v.field("client")))
	var result wire.SuppressionsLifted
	err := v.api.call(v.r.Context(), http.MethodDelete, target, nil, &result)
	return v.finish(err, "Lifted "+count(result.Lifted, "suppression")+" of "+address+".")
}
