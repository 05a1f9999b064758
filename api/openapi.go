package api

import (
	_ "embed"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"endorsed/internal/app"
)

//go:embed openapi.json
var ownOpenAPI []byte

type members = map[string]jsontext.Value

type openAPIDocument struct {
	Rest       jsontext.Value     `json:",embed"`
	Paths      members            `json:"paths"`
	Components map[string]members `json:"components"`
}

// openAPI describes the server's own routes and those of some apps.
func openAPI(apps []app.App) ([]byte, error) {
	var whole openAPIDocument
	if err := json.Unmarshal(ownOpenAPI, &whole); err != nil {
		return nil, err
	}
	for _, a := range apps {
		if a.OpenAPI == nil {
			continue
		}
		// Decoding into a map keeps the members that it has.
		if err := json.Unmarshal(a.OpenAPI, &whole); err != nil {
			return nil, fmt.Errorf("the OpenAPI document of %s: %w", a.Name, err)
		}
	}
	return json.Marshal(whole, json.Deterministic(true), jsontext.WithIndent("  "))
}
