package api

import (
	_ "embed"
	"net/http"
)

// openAPI describes the API. A test writes it from the routes and their types.
//
//go:embed openapi.yaml
var openAPI []byte

func getOpenAPI(out *reply, _ *request) error {
	out.begin(http.StatusOK, "application/yaml")
	_, _ = out.w.Write(openAPI) // It fails only if the caller has gone.
	return nil
}
