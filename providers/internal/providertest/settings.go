// Package providertest holds what the adapters' tests share.
package providertest

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Settings is a provider's section of the configuration, as YAML text.
type Settings string

// Decode implements providers.Settings.
func (s Settings) Decode(into any) error {
	if strings.TrimSpace(string(s)) == "" {
		return nil
	}
	return yaml.Load([]byte(s), into, yaml.WithKnownFields())
}

// Invalid implements providers.Settings.
func (Settings) Invalid(key, problem string) error { return fmt.Errorf("%s: %s", key, problem) }

// Path implements providers.Settings.
func (Settings) Path(name string) string { return name }
