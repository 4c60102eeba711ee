package adapt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mailover/mailover/email"
)

// Scope is the settings that an adapter passes on. The zero Scope has none.
type Scope struct {
	// Provider is the type of provider whose settings they are.
	Provider string
	// Only, if set, is the name of the one setting.
	Only string
}

// Has reports whether the adapter passes a setting on.
func (s Scope) Has(provider, name string) bool {
	return provider == s.Provider && (s.Only == "" || name == s.Only)
}

// Fit refuses a message that is pinned by settings outside s, and names them.
func (s Scope) Fit(shape email.Shape) error {
	var names []string
	for _, pin := range shape.Pins {
		if !s.Has(pin.Provider, pin.Setting) {
			names = append(names, pin.Provider+"'s "+pin.Setting)
		}
	}
	if names == nil {
		return nil
	}
	return fmt.Errorf("the message is pinned by %s", strings.Join(names, ", "))
}

// Notes returns the notes that an attempt at m starts with: what was changed on
// its arrival, and each setting outside s.
func (s Scope) Notes(m *email.Message) Notes {
	var notes Notes
	if m.Raw != nil {
		notes = slices.Clone(m.Raw.Notes)
	}
	for _, setting := range m.Settings {
		if !s.Has(setting.Provider, setting.Name) {
			notes = append(notes, fmt.Sprintf("%s was left out: only a provider of type %s takes it", setting.Name, setting.Provider))
		}
	}
	return notes
}
