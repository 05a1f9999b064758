package semble_test

import (
	"io"
	"net/http"
	"net/url"
	"testing"

	"github.com/tidwall/gjson"

	"endorsed/api"
	"endorsed/internal/app"
	"endorsed/internal/apps"
	"endorsed/internal/network"
	"endorsed/internal/testing/apitest"
	"endorsed/internal/testing/testkit"
	. "endorsed/internal/testing/world"
)

const (
	marginNote       = "at.margin.note"
	marginBookmark   = "at.margin.bookmark"
	marginCollection = "at.margin.collection"
	marginItem       = "at.margin.collectionItem"
)

// A site serves Semble's app in one environment.
type site struct {
	*World
	address  string
	warnings []string
}

func newSite(t *testing.T, prefix string, folders ...string) *site {
	t.Helper()
	selection, err := app.Choice{Apps: []string{"semble"}, Lexicons: folders}.Select(apps.All(prefix))
	testkit.Must(t, err)
	w := NewWorldOf(t, 0, selection.Catalog)
	address, _ := apitest.Listen(t, api.Config{Node: w.Node, Apps: selection.Apps, Network: network.New(network.Config{})})
	return &site{w, address, selection.Warnings}
}

// ask returns the value of a query's one root.
func (s *site) ask(root string) gjson.Result {
	s.T.Helper()
	response, err := http.Get(s.address + "/graphql?query=" + url.QueryEscape("{ root: "+root+" }"))
	testkit.Must(s.T, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testkit.Must(s.T, err)
	if gjson.GetBytes(body, "errors").Exists() {
		s.T.Fatalf("%s: %s", root, body)
	}
	return gjson.GetBytes(body, "data.root")
}
