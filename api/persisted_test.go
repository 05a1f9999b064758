package api_test

import (
	"net/http"
	"net/url"
	"testing"

	"endorsed/api"
	"endorsed/internal/testing/testkit"
)

func TestAPersistedQueryIsAskedForInFull(t *testing.T) {
	const (
		extensions = `{"persistedQuery":{"version":1,"sha256Hash":"ecf4edb46db40b5132295c0291d62fb65d6759a9eedfa4d5d612dd5ec54a6b38"}}`
		refusal    = `{"errors":[{"message":"PersistedQueryNotSupported","extensions":{"code":"PERSISTED_QUERY_NOT_SUPPORTED"}}]}`
	)
	r := newRig(t, api.Config{})
	r.ask("POST /graphql", `{"extensions":`+extensions+`}`).is(refusal)
	r.ask("GET /graphql?extensions="+url.QueryEscape(extensions), "").is(refusal)
	r.ask("POST /graphql", `{"query":"{__typename}","extensions":`+extensions+`}`).is(`{"data":{"__typename":"Query"}}`)
	testkit.Equal(t, "status with other extensions", r.ask("POST /graphql", `{"extensions":{"other":{}}}`).status, http.StatusBadRequest)
}
