package telemetry

import (
	"strings"
	"testing"
)

func TestVariablesChooseTheCollector(t *testing.T) {
	const on = "EXPORTER_OTLP_ENDPOINT=http://a:4318 "
	for variables, want := range map[string]string{
		"":                                 "off",
		"SERVICE_NAME=mail":                "off",
		"EXPORTER_OTLP_PROTOCOL=grpc":      "off",
		on + "SDK_DISABLED=TRUE":           "off",
		on + "TRACES_EXPORTER=None":        "off",
		on:                                 "a:4318",
		on + "SDK_DISABLED=false":          "a:4318",
		on + "TRACES_EXPORTER=otlp,zipkin": "a:4318",
		on + "EXPORTER_OTLP_TRACES_ENDPOINT=https://b/spans":                       "b",
		on + "EXPORTER_OTLP_PROTOCOL=grpc EXPORTER_OTLP_TRACES_PROTOCOL=http/json": "a:4318",

		on + "EXPORTER_OTLP_PROTOCOL=grpc": `the OTLP protocol "grpc" is not supported`,
		on + "TRACES_EXPORTER=zipkin":      "OTEL_TRACES_EXPORTER is",
		"EXPORTER_OTLP_ENDPOINT=a:4318":    "OTEL_EXPORTER_OTLP_ENDPOINT",
		"TRACES_EXPORTER=otlp":             "OTEL_EXPORTER_OTLP_ENDPOINT",
	} {
		env := map[string]string{}
		for pair := range strings.FieldsSeq(variables) {
			name, value, _ := strings.Cut(pair, "=")
			env["OTEL_"+name] = " " + value + "\r"
		}
		got := "off"
		if collector, err := chooseCollector(func(name string) string { return env[name] }); err != nil {
			got = err.Error()
		} else if collector != nil {
			got = collector.Host
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("with %s: %s, want %s", variables, got, want)
		}
	}
}
