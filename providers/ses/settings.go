package ses

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/smithy-go/logging"

	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/httpcall"
)

const (
	// The SDK shares one fetch of credentials among calls, and gives it no deadline.
	credentialsTimeout = 15 * time.Second
	// renewBefore keeps credentials from expiring while a request is on its way.
	renewBefore = time.Minute
)

const regionPattern = `[a-z]{2,4}(?:-[a-z]+)+-\d+`

var (
	regionName = regexp.MustCompile(`^` + regionPattern + `$`)
	plainName  = regexp.MustCompile(`^[\w-]+$`)
)

type options struct {
	Region           string `yaml:"region"`
	URL              string `yaml:"url"`
	ConfigurationSet string `yaml:"configuration_set"`
	AccessKeyID      string `yaml:"access_key_id"`
	SecretAccessKey  string `yaml:"secret_access_key"`
	Profile          string `yaml:"profile"`
}

func readOptions(settings providers.Settings) (options, error) {
	var o options
	err := settings.Decode(&o)
	if err != nil {
		return o, err
	}
	for _, value := range []*string{&o.Region, &o.URL, &o.ConfigurationSet, &o.AccessKeyID, &o.SecretAccessKey, &o.Profile} {
		*value = strings.TrimSpace(*value)
	}
	o.Region = strings.ToLower(o.Region)

	switch {
	case o.AccessKeyID == "" && o.SecretAccessKey != "":
		return o, settings.Invalid("access_key_id", "is required with secret_access_key; set both, or neither to use AWS's usual credentials")
	case o.AccessKeyID != "" && o.SecretAccessKey == "":
		return o, settings.Invalid("secret_access_key", "is required with access_key_id; set both, or neither to use AWS's usual credentials")
	case o.AccessKeyID != "" && o.Profile != "":
		return o, settings.Invalid("profile", "is another way to sign in than access_key_id; remove one of them")
	case o.ConfigurationSet != "" && !plainName.MatchString(o.ConfigurationSet):
		return o, settings.Invalid("configuration_set", "is not a name; use letters, digits, - and _, not the ARN")
	case o.URL != "":
		o.URL, err = httpcall.ReadURL(settings, o.URL)
	}
	return o, err
}

// awsConfig reads the environment and AWS's own files. Credentials are fetched only
// when a call needs them.
func (o options) awsConfig(settings providers.Settings) (aws.Config, error) {
	client := awshttp.NewBuildableClient().WithTimeout(credentialsTimeout)
	load := []func(*config.LoadOptions) error{
		config.WithRegion(o.Region),
		config.WithSharedConfigProfile(o.Profile),
		config.WithRetryer(func() aws.Retryer { return aws.NopRetryer{} }),
		config.WithDefaultsMode(aws.DefaultsModeLegacy), // "auto" would ask the metadata service now
		config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(client),
		config.WithEndpointCredentialOptions(func(e *endpointcreds.Options) { e.HTTPClient = client }),
		config.WithCredentialsCacheOptions(func(c *aws.CredentialsCacheOptions) { c.ExpiryWindow = cmp.Or(c.ExpiryWindow, renewBefore) }),
	}
	if o.AccessKeyID != "" {
		load = append(load, config.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(o.AccessKeyID, o.SecretAccessKey, "")))
	}

	c, err := config.LoadDefaultConfig(context.Background(), load...)
	if missing, ok := errors.AsType[config.SharedConfigProfileNotExistError](err); ok {
		return c, settings.Invalid("profile", "AWS's config and credentials files have no profile "+missing.Profile+"; add it there, or name another")
	}
	switch {
	case err != nil:
		return c, settings.Invalid("profile", "AWS's own settings cannot be used: "+err.Error()+"; mend its files or the AWS_ variables")
	case c.Region == "":
		return c, settings.Invalid("region", "is required; set it, or AWS_REGION, to the region where your senders are verified, such as eu-west-1")
	case !regionName.MatchString(c.Region):
		return c, settings.Invalid("region", "is not the name of a region; write it like eu-west-1")
	}
	return c, nil
}
