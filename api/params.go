package api

import (
	"fmt"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/mailover/mailover/internal/wire"
)

const inQuery = "query"

func textSchema() *huma.Schema { return &huma.Schema{Type: huma.TypeString} }

func headerParam(name, description string) *huma.Param {
	return &huma.Param{Name: name, In: "header", Description: description, Schema: textSchema()}
}

func queryParam(name, description string, schema *huma.Schema) *huma.Param {
	return &huma.Param{Name: name, In: inQuery, Description: description, Schema: schema}
}

func textParam(name, description string) *huma.Param {
	return queryParam(name, description, textSchema())
}

func choiceParam[T any](name, description string, options []T) *huma.Param {
	return queryParam(name, description, &huma.Schema{Type: huma.TypeString, Enum: enum(options)})
}

// names spells the values of an enumeration as the API does.
func names[T any](values []T) []string {
	return showEach(values, func(v T) string { return fmt.Sprint(v) })
}

func enum[T any](values []T) []any {
	return showEach(names(values), func(name string) any { return name })
}

// listParams adds to a list's own filters those that every list has.
func listParams(filters ...*huma.Param) []*huma.Param {
	return slices.Concat(filters, periodParams(), pageParams())
}

func periodParams() []*huma.Param {
	return []*huma.Param{timeParam("since", "At or after this time."), timeParam("until", "Before this time.")}
}

func pageParams() []*huma.Param {
	return []*huma.Param{
		queryParam("limit", "The most items in a page.", &huma.Schema{
			Type: huma.TypeInteger, Minimum: new(1.0), Maximum: new(float64(wire.MaxPage)), Default: defaultPage,
		}),
		textParam("cursor", "The next_cursor of the page before."),
	}
}

func timeParam(name, description string) *huma.Param {
	return queryParam(name, description, &huma.Schema{Type: huma.TypeString, Format: "date-time"})
}
