package sendgrid

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
)

// Twilio's OpenAPI file, from github.com/twilio/sendgrid-oai, is kept beside the checkout.
const specFile = "../../../shared/providers/specs/tsg_mail_v3.json"

func TestRequestsMatchTwiliosSpecification(t *testing.T) {
	schema := requestSchema(t)
	if schema.VisitJSON(map[string]any{"subject": ""}) == nil {
		t.Fatal("the schema accepts a faulty request")
	}
	for name, c := range hardMessages(t) {
		t.Run(name, func(t *testing.T) {
			_, call := send(t, c.req, accept)
			var body any
			if err := json.Unmarshal(call.Body, &body); err != nil {
				t.Fatal(err)
			}
			if err := schema.VisitJSON(body); err != nil {
				t.Error(err)
			}
		})
	}
}

func requestSchema(t *testing.T) *openapi3.Schema {
	data, err := os.ReadFile(specFile)
	if errors.Is(err, fs.ErrNotExist) {
		t.Skipf("%s is absent", specFile)
	} else if err != nil {
		t.Fatal(err)
	}
	spec, err := openapi3.NewLoader().LoadFromData(data)
	if err != nil {
		t.Fatal(err)
	}
	schema := spec.Paths.Find(sendPath).Post.RequestBody.Value.Content.Get("application/json").Schema.Value
	// The file calls this a string, but Twilio's own SDKs send an object.
	schema.WithProperty("custom_args", openapi3.NewObjectSchema().WithAdditionalProperties(openapi3.NewStringSchema()))
	refuseUnknownMembers(schema)
	return schema
}

// refuseUnknownMembers tightens the schema, which would let a misspelled name pass.
func refuseUnknownMembers(schema *openapi3.Schema) {
	if schema.Items != nil {
		refuseUnknownMembers(schema.Items.Value)
	}
	for _, member := range schema.Properties {
		schema.WithoutAdditionalProperties()
		refuseUnknownMembers(member.Value)
	}
}
