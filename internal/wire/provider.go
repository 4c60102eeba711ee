package wire

import "time"

// ProviderList is the reply to GET /v1/providers.
type ProviderList struct {
	Data        []Provider `json:"data" doc:"In order of priority, then those left out of it."`
	ConfigError *string    `json:"config_error" doc:"Why the latest configuration is not in force, or null."`
}

// Provider is a provider's state at one moment.
type Provider struct {
	Name string `json:"name"`
	Type string `json:"type"`
	Rank int    `json:"rank,omitempty" doc:"The place in the priority, from 1. Absent for a provider left out of it."`

	Circuit   string    `json:"circuit" enum:"closed,open,half_open"`
	OpenUntil time.Time `json:"open_until,omitzero"`
	RestUntil time.Time `json:"rest_until,omitzero"`
	Paused    bool      `json:"paused"`
	Stalled   bool      `json:"stalled"`

	Tracked          bool      `json:"tracked" doc:"Whether the provider's events are set up."`
	UnconfirmedSince time.Time `json:"unconfirmed_since,omitzero" doc:"Since when it has accepted mail and reported none delivered."`

	InFlight     int     `json:"in_flight"`
	WorkingLimit int     `json:"working_limit" doc:"The calls allowed at once for now, which is at most concurrency."`
	Concurrency  int     `json:"concurrency"`
	RetryTokens  int     `json:"retry_tokens"`
	Limits       []Limit `json:"limits"`

	LastError *ProviderError `json:"last_error,omitempty"`
}

// Limit is a provider's bound on recipients, and what is left of it.
type Limit struct {
	Count  int    `json:"count"`
	Period string `json:"period"`
	Left   int    `json:"left"`
}

// ProviderError is a provider's reply to a call that failed.
type ProviderError struct {
	Outcome string    `json:"outcome"`
	Code    string    `json:"code,omitempty"`
	Detail  string    `json:"detail,omitempty"`
	At      time.Time `json:"at"`
}
