package engine

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func postAccepting(e *Endpoint, accept, body string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	r.Header.Set("Accept", accept)
	e.Respond(w, r, Read(w, r), 0)
	return w
}

func TestOnlyAClientThatAsksGetsTheGraphQLMediaType(t *testing.T) {
	e, _ := toy(t)
	for accept, want := range map[string]string{
		"": plainJSON, "*/*": plainJSON, "application/*": plainJSON, "text/html": plainJSON, plainJSON: plainJSON,
		graphQLResponse: graphQLResponse,
		graphQLResponse + ",application/json;q=0.9":                          graphQLResponse,
		"application/json, Application/GraphQL-Response+JSON; charset=utf-8": graphQLResponse,
		graphQLResponse + ";q=0.5, application/json":                         plainJSON,
		graphQLResponse + ";q=0":                                             plainJSON,
	} {
		header := postAccepting(e, accept, body("{n}", "")).Header()
		if header.Get("Content-Type") != want || header.Get("Vary") != "Accept" {
			t.Errorf("Accept: %s got %v", accept, header)
		}
	}
}

func TestUnderTheGraphQLMediaTypeTheStatusSaysWhetherTheOperationRan(t *testing.T) {
	e, _ := toy(t)
	strict, _ := toy(t)
	strict.ErrorStatus = http.StatusBadRequest
	for request, want := range map[string]struct{ plain, asked int }{
		body("{n}", ""):                                {200, 200},
		body("{n fail}", ""):                           {200, 200},
		body("{failRequired}", ""):                     {200, 200},
		body("{", ""):                                  {200, 400},
		body("{none}", ""):                             {200, 400},
		body("query A {n} query B {n}", ""):            {200, 400},
		body("query($i: Int) {echo(i: $i)}", `"i":""`): {200, 400},
		`{"extensions":{"persistedQuery":{}}}`:         {200, 400},
		`{"query":`:                                    {400, 400},
	} {
		if got := postAccepting(e, plainJSON, request).Code; got != want.plain {
			t.Errorf("%s as JSON: got %d, want %d", request, got, want.plain)
		}
		for _, endpoint := range []*Endpoint{e, strict} {
			got := postAccepting(endpoint, graphQLResponse, request)
			ran := strings.HasPrefix(got.Body.String(), `{"data":`)
			if got.Code != want.asked || ran != (got.Code == http.StatusOK) || got.Header().Get("Content-Type") != graphQLResponse {
				t.Errorf("%s: got %d %v %s, want %d", request, got.Code, got.Header(), got.Body, want.asked)
			}
		}
	}
}

func TestABatchIsRefusedByName(t *testing.T) {
	e, _ := toy(t)
	got := postAccepting(e, "", "\n ["+body("{n}", "")+","+body("{n}", "")+"]")
	if got.Code != http.StatusBadRequest || !strings.Contains(got.Body.String(), "batching is not supported") {
		t.Errorf("got %d %s", got.Code, got.Body)
	}
}

func TestAMalformedRequestIsToldWhichPartIsWrong(t *testing.T) {
	e, _ := toy(t)
	const notObject, mistyped = "the body must be a JSON object", "query and operationName must be strings"
	for request, want := range map[string]string{
		``: notObject, `null`: notObject, `7`: notObject, `{"query":"{n}"} x`: notObject,
		`{"query":7}`: mistyped, `{"query":"{n}","operationName":{}}`: mistyped, `{"query":"{n}","variables":[]}`: mistyped,
		`{"Query":"{n}"}`: "the request has no query",
		`{"query":"{odd}","query":"{n}","operationName":null,"variables":null,"extensions":7}`: `{"data":{"n":0}}`,
	} {
		if got := postAccepting(e, "", request).Body.String(); !strings.Contains(got, want) {
			t.Errorf("%s: got %s; want %s", request, got, want)
		}
	}
	for _, variables := range []string{"7", "[]", "{", "nothing", "%20"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/?query={n}&variables="+variables, nil)
		e.Respond(w, r, Read(w, r), 0)
		if w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), "variables must be a JSON object") {
			t.Errorf("variables=%s: got %d %s", variables, w.Code, w.Body)
		}
	}
}
