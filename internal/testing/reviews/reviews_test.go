package reviews_test

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"endorsed/api"
	"endorsed/internal/app"
	"endorsed/internal/apps/atfund"
	"endorsed/internal/network"
	"endorsed/internal/node"
	"endorsed/internal/testing/apitest"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/reviews"
	"endorsed/internal/testing/simnet"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAnAppIsOneFolderAndALineInTheList(t *testing.T) {
	listed := []app.App{atfund.App(), reviews.App()}
	selection := must(app.Choice{Apps: []string{"reviews"}}.Select(listed))
	n := nodetest.Start(t, node.Config{Catalog: selection.Catalog})
	address, _ := apitest.Listen(t, api.Config{Node: n, Apps: selection.Apps, Network: network.New(network.Config{})})

	const book, film = "at://did:web:shop.example/com.example.book/1", "at://did:web:shop.example/com.example.film/1"
	review := func(n int, uri, text string) []byte {
		body := fmt.Sprintf(`{"subject":{"uri":%q,"cid":%q},"text":%q}`, uri, simnet.CID(nil), text)
		return simnet.Create(int64(n), simnet.DID(n), "com.example.review", "k", body)
	}
	n.Feed(review(1, book, "Gripping"), review(2, book, "Dull"), review(3, film, "Gripping"))

	query := fmt.Sprintf(`{ comExampleReview(search: "grip", where: {about: {eq: %q}}) { edges { node { text ofSubject } } } }`, book)
	for path, want := range map[string]string{
		"/graphql?query=" + url.QueryEscape(query): `{"data":{"comExampleReview":{"edges":[{"node":{"text":"Gripping","ofSubject":2}}]}}}`,
		"/reviews/count?uri=" + film:               `1`,
	} {
		response, err := http.Get(address + path)
		if err != nil {
			t.Fatal(err)
		}
		got := strings.TrimSpace(string(must(io.ReadAll(response.Body))))
		response.Body.Close()
		if got != want {
			t.Errorf("%s gave %s, want %s", path, got, want)
		}
	}
}
