package api

import (
	"bytes"
	"encoding"
	"flag"
	"net/netip"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"go.yaml.in/yaml/v3"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/sys/problem"
)

var update = flag.Bool("update", false, "write openapi.yaml")

const about = `Every call but the health check needs a token with the role in x-role, or a higher one.
In a path, the instance "-" is an app's default one.
A stream has one object a line. If it fails after it has begun, its last is {"error": Problem}.`

func TestOpenAPIFileSaysWhatTheRoutesAndTypesDo(t *testing.T) {
	var text bytes.Buffer
	enc := yaml.NewEncoder(&text)
	enc.SetIndent(2)
	if err := enc.Encode(describe(t)); err != nil {
		t.Fatal(err)
	}
	if *update {
		if err := os.WriteFile("openapi.yaml", text.Bytes(), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if !bytes.Equal(text.Bytes(), openAPI) {
		t.Error("openapi.yaml is out of date: run go test ./internal/server/api -update")
	}
	doc, err := openapi3.NewLoader().LoadFromData(text.Bytes())
	if err == nil {
		err = doc.Validate(t.Context())
	}
	if err != nil {
		t.Error(err)
	}
}

func describe(t *testing.T) *openapi3.T {
	s := schemas{t: t, named: openapi3.Schemas{}, types: make(map[string]reflect.Type)}
	doc := &openapi3.T{
		OpenAPI: "3.0.3", Info: &openapi3.Info{Title: "torpor", Version: "1", Description: about},
		Security: openapi3.SecurityRequirements{{"token": {}}},
		Components: &openapi3.Components{
			Schemas:         s.named,
			SecuritySchemes: openapi3.SecuritySchemes{"token": {Value: &openapi3.SecurityScheme{Type: "http", Scheme: "bearer"}}},
			Responses: openapi3.ResponseBodies{"Problem": {Value: openapi3.NewResponse().WithDescription("An error, as RFC 9457 has it").
				WithContent(s.content(content{"application/problem+json", reflect.TypeFor[problem.Problem]()}, true))}},
		},
	}
	health := s.operation("/v1/health", operation{id: "getHealth", summary: "Say that the node answers", result: document[types.Health]()})
	health.Security = &openapi3.SecurityRequirements{}
	doc.AddOperation("/v1/health", "GET", health)

	routes := server{}.routes()
	for _, r := range routes {
		method, path, _ := strings.Cut(r.pattern, " ")
		op := s.operation(path, operations[r.pattern])
		op.Extensions = map[string]any{"x-role": r.role}
		doc.AddOperation(path, method, op)
		if op.OperationID == "" {
			t.Errorf("%s is not described", r.pattern)
		}
	}
	if len(operations) != len(routes) {
		t.Errorf("%d operations are described, and there are %d routes", len(operations), len(routes))
	}
	return doc
}

// schemas makes JSON schemas of Go types.
type schemas struct {
	t     *testing.T
	named openapi3.Schemas
	types map[string]reflect.Type
}

var wildcard = regexp.MustCompile(`{(\w+)}`)

func (s schemas) operation(path string, o operation) *openapi3.Operation {
	op := &openapi3.Operation{OperationID: o.id, Summary: o.summary, Responses: openapi3.NewResponsesWithCapacity(3)}
	for _, match := range wildcard.FindAllStringSubmatch(path, -1) {
		op.AddParameter(openapi3.NewPathParameter(match[1]).WithSchema(openapi3.NewStringSchema()))
	}
	for _, p := range o.query {
		schema := &openapi3.Schema{Type: &openapi3.Types{p.kind}}
		if p.kind == "array" {
			schema.WithItems(openapi3.NewStringSchema())
		}
		op.AddParameter(openapi3.NewQueryParameter(p.name).WithDescription(p.about).WithSchema(schema))
	}
	for _, p := range o.headers {
		op.AddParameter(openapi3.NewHeaderParameter(p.name).WithDescription(p.about).WithSchema(&openapi3.Schema{Type: &openapi3.Types{p.kind}}))
	}
	if o.body.media != "" {
		op.RequestBody = &openapi3.RequestBodyRef{Value: openapi3.NewRequestBody().WithContent(s.content(o.body, false))}
	}
	op.Responses.Set("default", &openapi3.ResponseRef{Ref: "#/components/responses/Problem"})
	if gitPath.MatchString(path) {
		refusal := openapi3.NewResponse().WithDescription("An error, as git shows it").WithContent(s.content(content{media: "text/plain"}, true))
		op.Responses.Set("default", &openapi3.ResponseRef{Value: refusal})
	}
	if o.id != "createToken" && o.id != "offerSignIn" {
		op.AddResponse(200, openapi3.NewResponse().WithDescription("Done").WithContent(s.content(o.result, true)))
	}
	if o.created {
		op.AddResponse(201, openapi3.NewResponse().WithDescription("Made").WithContent(s.content(o.result, true)))
	}
	return op
}

func (s schemas) content(c content, isResult bool) openapi3.Content {
	schema := openapi3.NewStringSchema().WithFormat("binary").NewRef()
	if c.of != nil {
		schema = s.of(c.of, isResult)
	}
	return openapi3.Content{c.media: &openapi3.MediaType{Schema: schema}}
}

func (s schemas) of(t reflect.Type, isResult bool) *openapi3.SchemaRef {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		inner := s.of(t.Elem(), isResult)
		if inner.Ref != "" {
			inner = (&openapi3.Schema{AllOf: openapi3.SchemaRefs{inner}}).NewRef()
		}
		return inner.Value.WithNullable().NewRef()
	case t == reflect.TypeFor[time.Time]():
		return openapi3.NewDateTimeSchema().NewRef()
	case t == reflect.TypeFor[name.Release]():
		return openapi3.NewStringSchema().WithPattern(`^v\d+$`).WithNullable().NewRef()
	case t == reflect.TypeFor[[]netip.AddrPort](): // Viewers get null.
		return openapi3.NewArraySchema().WithItems(openapi3.NewStringSchema()).WithNullable().NewRef()
	case t == reflect.TypeFor[[]byte]():
		return openapi3.NewBytesSchema().NewRef()
	case kind == reflect.String || t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return openapi3.NewStringSchema().NewRef()
	case kind == reflect.Bool:
		return openapi3.NewBoolSchema().NewRef()
	case kind == reflect.Int || kind == reflect.Int64:
		return openapi3.NewIntegerSchema().NewRef()
	case kind == reflect.Float64:
		return openapi3.NewFloat64Schema().NewRef()
	case kind == reflect.Slice:
		return (&openapi3.Schema{Type: &openapi3.Types{"array"}, Items: s.of(t.Elem(), isResult)}).NewRef()
	case kind == reflect.Map:
		values := openapi3.AdditionalProperties{Schema: s.of(t.Elem(), isResult)}
		return (&openapi3.Schema{Type: &openapi3.Types{"object"}, AdditionalProperties: values}).NewRef()
	case kind != reflect.Struct:
		s.t.Fatalf("there is no schema for %s", t)
	}
	if known := s.types[t.Name()]; known == nil {
		s.types[t.Name()], s.named[t.Name()] = t, s.object(t, isResult).NewRef()
	} else if known != t {
		s.t.Fatalf("%s and %s have the same name", known, t)
	}
	return &openapi3.SchemaRef{Ref: "#/components/schemas/" + t.Name()}
}

// object requires the fields that a result always has, and none of a request.
func (s schemas) object(t reflect.Type, isResult bool) *openapi3.Schema {
	schema := openapi3.NewObjectSchema()
	for _, field := range reflect.VisibleFields(t) {
		key, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous || !field.IsExported() || key == "-" {
			continue
		}
		schema.WithPropertyRef(key, s.of(field.Type, isResult))
		if isResult && options == "" {
			schema.Required = append(schema.Required, key)
		}
	}
	return schema
}
