package azure

import (
	"encoding/base64"
	"strings"

	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/httpcall"
)

type options struct {
	ConnectionString string `yaml:"connection_string"`
	URL              string `yaml:"url"`
}

// resource is where to call, and what to sign with.
type resource struct {
	endpoint string
	key      []byte
	keyText  string // the key in base64, as the operator gave it
}

func readSettings(settings providers.Settings) (resource, error) {
	var o options
	if err := settings.Decode(&o); err != nil {
		return resource{}, err
	}
	invalid := func(problem string) (resource, error) {
		return resource{}, settings.Invalid("connection_string",
			problem+"; copy all of endpoint=https://...;accesskey=... from the resource's Keys page")
	}

	endpoint, keyText := splitConnectionString(o.ConnectionString)
	key, err := base64.StdEncoding.DecodeString(keyText)
	switch {
	case strings.TrimSpace(o.ConnectionString) == "":
		return invalid("is required")
	case keyText == "":
		return invalid("has no accesskey")
	case err != nil:
		return invalid("has an accesskey that is not base64")
	case endpoint == "" && o.URL == "":
		return invalid("has no endpoint")
	}

	r := resource{key: key, keyText: keyText}
	if o.URL != "" {
		if r.endpoint, err = httpcall.BaseURL(o.URL); err != nil {
			return resource{}, settings.Invalid("url", err.Error())
		}
	} else if r.endpoint, err = httpcall.BaseURL(endpoint); err != nil {
		return resource{}, settings.Invalid("connection_string", "has an endpoint that "+err.Error())
	}
	return r, nil
}

func splitConnectionString(s string) (endpoint, accessKey string) {
	for part := range strings.SplitSeq(s, ";") {
		name, value, _ := strings.Cut(part, "=") // the key's padding holds more of them
		switch strings.ToLower(strings.TrimSpace(name)) {
		case "endpoint":
			endpoint = strings.TrimSpace(value)
		case "accesskey":
			accessKey = strings.TrimSpace(value)
		}
	}
	return endpoint, accessKey
}
