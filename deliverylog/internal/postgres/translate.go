package postgres

import (
	"strconv"
	"strings"

	"github.com/mailover/mailover/deliverylog/internal/engine"
)

// Now is the server's time in Unix milliseconds, by which nodes judge each other.
const Now = `(extract(epoch FROM clock_timestamp()) * 1000)::bigint`

// planByIndex keeps each query on the index that it was written for. A queue can go from
// no rows to a million between two samplings, so the planner's statistics mislead it.
const planByIndex = `set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true),
	set_config('enable_sort', 'off', true), set_config('jit', 'off', true)`

// translate respells a query, none of which has a question mark in a string.
func translate(query string) string {
	rest := strings.ReplaceAll(query, engine.InList, `= ANY (ARRAY(SELECT json_array_elements_text(?::text::json)))`)
	var out strings.Builder
	for n := 1; ; n++ {
		before, after, found := strings.Cut(rest, "?")
		if out.WriteString(before); !found {
			return out.String()
		}
		out.WriteString("$" + strconv.Itoa(n))
		rest = after
	}
}

// values converts arguments. PostgreSQL refuses text that has a NUL or is not UTF-8,
// and would refuse it again at every retry.
func values(args []any) ([]any, error) {
	converted := make([]any, len(args))
	for i, arg := range args {
		value, err := engine.Value(arg)
		if err != nil {
			return nil, err
		}
		if text, ok := value.(string); ok {
			if clean := strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\uFFFD"), "\uFFFD"); clean != text {
				value = clean
			}
		}
		converted[i] = value
	}
	return converted, nil
}
