package providertest

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// RunWithoutClouds is a TestMain that keeps the credential chains of AWS and Azure
// from finding this machine's accounts or calling a metadata service.
func RunWithoutClouds(m *testing.M) {
	if err := forgetClouds(); err != nil {
		panic(err)
	}
	m.Run()
}

func forgetClouds() error {
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		prefix, _, _ := strings.Cut(name, "_")
		if slices.Contains([]string{"AWS", "AZURE", "IDENTITY", "MSI", "MSAL", "IMDS"}, prefix) {
			if err := os.Unsetenv(name); err != nil {
				return err
			}
		}
	}
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
	} {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return nil
}
