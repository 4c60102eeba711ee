package azure

import (
	"encoding/base64"
	"strings"

	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/httpcall"
)

type options struct {
	ConnectionString string   `yaml:"connection_string"`
	URL              string   `yaml:"url"`
	Identity         identity `yaml:",inline"`
}

// resource is where to call, and what to sign with.
type resource struct {
	endpoint string
	key      []byte
	keyText  string  // the key in base64, as the operator gave it
	tokens   *tokens // nil if there is a key
}

func readSettings(settings providers.Settings) (resource, error) {
	var o options
	if err := settings.Decode(&o); err != nil {
		return resource{}, err
	}
	for _, value := range []*string{&o.ConnectionString, &o.URL, &o.Identity.TenantID, &o.Identity.ClientID, &o.Identity.ClientSecret} {
		*value = strings.TrimSpace(*value)
	}
	switch {
	case o.ConnectionString == "" && (o.URL != "" || o.Identity != identity{}):
		return o.withEntra(settings)
	case o.Identity != identity{}:
		return resource{}, settings.Invalid("connection_string", "is another way to sign in than tenant_id, client_id and client_secret; remove it or them")
	}
	return o.withKey(settings)
}

func (o options) withEntra(settings providers.Settings) (resource, error) {
	id := o.Identity
	endpoint, err := httpcall.BaseURL(o.URL)
	switch {
	case o.URL == "":
		return resource{}, settings.Invalid("url", "is required with Entra ID; copy the endpoint from the resource's Overview page")
	case err != nil:
		return resource{}, settings.Invalid("url", err.Error())
	case id.ClientSecret != "" && (id.TenantID == "" || id.ClientID == ""):
		return resource{}, settings.Invalid("client_secret", "needs tenant_id and client_id; copy them from the app registration's Overview page")
	}
	credential, err := id.credential(nil)
	if err != nil {
		return resource{}, settings.Invalid("tenant_id", "Entra ID cannot be used: "+err.Error()+"; check this key and the AZURE_ variables")
	}
	return resource{endpoint: endpoint, tokens: &tokens{credential: credential, secret: id.ClientSecret}}, nil
}

func (o options) withKey(settings providers.Settings) (resource, error) {
	invalid := func(problem string) (resource, error) {
		return resource{}, settings.Invalid("connection_string",
			problem+"; copy all of endpoint=https://...;accesskey=... from the resource's Keys page")
	}

	endpoint, keyText := splitConnectionString(o.ConnectionString)
	key, err := base64.StdEncoding.DecodeString(keyText)
	switch {
	case o.ConnectionString == "":
		return invalid("is required, unless url is set for Entra ID")
	case keyText == "":
		return invalid("has no accesskey")
	case err != nil:
		return invalid("has an accesskey that is not base64")
	case endpoint == "" && o.URL == "":
		return invalid("has no endpoint")
	}

	r := resource{key: key, keyText: keyText}
	if o.URL != "" {
		if r.endpoint, err = httpcall.ReadURL(settings, o.URL); err != nil {
			return resource{}, err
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
