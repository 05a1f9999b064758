package graphql_test

import (
	"strings"
	"testing"

	"endorsed/internal/testing/simnet"
)

func (r *rig) resolves(uri, want string, args ...any) {
	r.t.Helper()
	r.ask(`query($uri: String!) { resolveRecord(uri: $uri) { reason detail } }`, vars{"uri": uri}).
		has("resolveRecord.[reason,detail]", want, args...)
}

func TestResolveSaysWhyARecordIsInvalid(t *testing.T) {
	r := start(t)
	const cards, endorsements, legacy = "network.cosmik.card", "fund.at.graph.endorse", "fund.at.endorse"
	const note = `"type":"NOTE","content":{"text":"t"}`
	card := r.put(ana, cards, "url", `"type":"URL","content":{"url":"https://a.example"}`)
	soundNote := r.put(ana, cards, "note", note+`,"parentCard":%v`, card)
	r.resolves(soundNote.uri, `[null,null]`)

	for _, c := range []struct{ collection, properties, detail string }{
		{awards, `"badge":{"uri":"x","cid":"@cid"},"subject":"@bo"`, `property "badge.uri" is not a valid at-uri`},
		{activities, `"title":"` + strings.Repeat("x", 2<<20) + `"`, `the record is missing, too large or not a JSON object`},
		{cards, note, `property "parentCard" is missing or not a valid strongRef, and a note needs it`},
		{cards, note + `,"parentCard":` + soundNote.String(), `property "parentCard.uri" names a card whose type is not "URL"`},
		{endorsements, ``, `property "subject" is missing`},
		{legacy, ``, `property "uri" is missing`},
		{endorsements, `"subject":7`, `property "subject" is not a string`},
		{legacy, `"uri":" "`, `property "uri" cannot be endorsed: subject is empty`},
		{endorsements, `"subject":"https://a:port/` + strings.Repeat("x", 2000) + `"`,
			`property "subject" cannot be endorsed: subject is not a valid URL: The input's port is not a number`},
	} {
		r.resolves(r.put(bo, c.collection, "k", "%s", c.properties).uri, `["invalid",%q]`, c.detail)
	}
}

func TestResolveGivesNoDetailOfAHiddenOrDeletedRecord(t *testing.T) {
	r := start(t)
	hidden, deleted := r.put(ana, activities, "k", ``), r.put(bo, activities, "k", ``)
	flawed := r.put(ana, activities, "flawed", `"title":"t","shortDescription":"s","endDate":"soon"`)
	r.resolves(flawed.uri, `[null,"property \"endDate\" is not a valid datetime"]`)
	r.resolves(hidden.uri, `["invalid","property \"shortDescription\" is missing; property \"title\" is missing"]`)
	later := r.time.UnixMicro() + 1
	r.Feed(simnet.Account(later, ana, "takendown"), simnet.Delete(later+1, bo, activities, "k"))
	r.resolves(hidden.uri, `["inactive",null]`)
	r.resolves(flawed.uri, `["inactive",null]`)
	r.resolves(deleted.uri, `["deleted",null]`)
}
