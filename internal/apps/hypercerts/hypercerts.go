// Package hypercerts indexes Hypercerts' claims, their context and their funding.
// Certified turns it on, and builds its feed and notifications on it.
package hypercerts

import (
	"embed"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/app"
	"endorsed/internal/graphql"
	"endorsed/internal/index"
	"endorsed/internal/record"
)

// Name is how another app asks for this one.
const Name = "hypercerts"

// The collections.
const (
	Activity        syntax.NSID = "org.hypercerts.claim.activity"
	contributorInfo syntax.NSID = "org.hypercerts.claim.contributorInformation"
	Project         syntax.NSID = "org.hypercerts.collection" // of any type
	Attachment      syntax.NSID = "org.hypercerts.context.attachment"
	Evaluation      syntax.NSID = "org.hypercerts.context.evaluation"
	Measurement     syntax.NSID = "org.hypercerts.context.measurement"
	receipt         syntax.NSID = "org.hypercerts.funding.receipt"
	Board           syntax.NSID = "org.hyperboards.board"
)

// About has the path at which each kind of context names the records that it is about.
var About = map[syntax.NSID]record.Path{Attachment: "subjects.uri", Evaluation: "subject.uri", Measurement: "subjects.uri"}

// searched is the text by which certified-app finds activities and collections.
var searched = []string{
	"title", "shortDescription", "description", "description.value", "description.blocks.block.plaintext",
	"workScope", "workScope.scope",
}

//go:embed lexicons
var lexicons embed.FS

// App describes the app.
func App() app.App {
	a := app.App{
		Name: Name, Part: true, Lexicons: lexicons,
		Traits: map[syntax.NSID]record.Traits{
			Activity:        activityTraits,
			contributorInfo: contributorTraits,
			Project:         {Search: searched, Relies: []record.Path{item}, Read: readWrapped},
			receipt:         receiptTraits,
		},
		Rules: map[syntax.NSID]index.Rules{
			Activity: {Reflag: judgePairs(wrappers), Filters: []index.Filter{
				{Name: "contributor", Description: "One of at most 200 contributors.", Type: index.ByDID, Find: contributedTo},
				{Name: "contributorDid", Description: "One of any number of contributors.", Type: index.ByDID, Find: naming},
			}},
			Project: {Reflag: judgePairs(wrapped), Filters: []index.Filter{
				{Name: "itemUri", Description: "One of its items.", Type: index.ByKey, Paths: []record.Path{item}},
			}},
			receipt: receiptRules,
		},
		GraphQL: graphql.Extension{Fields: addReceiptFields},
	}
	for nsid, path := range About {
		a.Traits[nsid] = record.Traits{Relies: []record.Path{path}, Read: func(r *record.Reading) { r.AddOwners(path) }}
		a.Rules[nsid] = index.Rules{Filters: []index.Filter{
			{Name: "subjectUri", Description: "A record that it is about.", Type: index.ByKey, Paths: []record.Path{path}},
		}}
	}
	return a
}
