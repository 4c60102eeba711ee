package sendgrid

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/mailover/mailover/providers"
)

const (
	maxCategories      = 10
	maxCategoryBytes   = 255
	maxCustomArgsBytes = 10_000

	messageIDArg = "mailover_message_id"
	attemptIDArg = "mailover_attempt_id"
)

func (d *draft) categories(tags []string) []string {
	var categories []string
	for _, tag := range tags {
		switch {
		case tag == "" || slices.Contains(categories, tag):
		case len(tag) > maxCategoryBytes || !isASCII(tag):
			d.notes.Add("a tag was left out: a category is at most %d characters of ASCII", maxCategoryBytes)
		case len(categories) == maxCategories:
			d.notes.Add("tags after the first %d were left out", maxCategories)
		default:
			categories = append(categories, tag)
		}
	}
	return categories
}

// customArgs holds our ids and as much metadata as fits, taken in order of key
// so that every attempt keeps the same entries.
func (d *draft) customArgs(req providers.Request) map[string]string {
	args := map[string]string{messageIDArg: req.MessageID, attemptIDArg: req.AttemptID}
	room := maxCustomArgsBytes - argSize(messageIDArg, req.MessageID) - argSize(attemptIDArg, req.AttemptID)
	for _, key := range slices.Sorted(maps.Keys(req.Metadata)) {
		value := req.Metadata[key]
		switch size := argSize(key, value); {
		case key == messageIDArg || key == attemptIDArg:
			d.notes.Add("the metadata key %s was left out: Mailover sets it", key)
		case size > room:
			d.notes.Add("some metadata was left out: custom arguments are at most %d bytes in all", maxCustomArgsBytes)
		default:
			args[key] = value
			room -= size
		}
	}
	return args
}

// argSize counts quotes and escapes too, since SendGrid does not say how it counts.
func argSize(key, value string) int {
	pair, _ := json.Marshal([]string{key, value}) // strings always marshal
	return len(pair)
}
