// Package atfund indexes at.fund's endorsements and funding records.
//
// A subject is the DID or hostname that a record endorses or depends on, and its key is
// what normalize.Subject makes of it. An endorsement puts its author in the public set of
// that key. The routes answer from the same sets in the index, so the two always agree.
package atfund

import (
	"embed"
	"fmt"
	"iter"
	"regexp"
	"strings"
	"unicode"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/tidwall/gjson"

	"endorsed/internal/app"
	"endorsed/internal/app/seq"
	"endorsed/internal/graphql"
	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/lexicon"
	"endorsed/internal/record"
	"endorsed/normalize"
)

// Name is the app's name in --apps.
const Name = "atfund"

// The collections. Their lexicons here have no limits of length, and no formats for a
// channel's address or a plan's channels, because at.fund writes past those.
const (
	current               syntax.NSID = "fund.at.graph.endorse"
	declarations          syntax.NSID = "fund.at.actor.declaration"
	contributeLinks       syntax.NSID = "fund.at.funding.contribute"
	channels              syntax.NSID = "fund.at.funding.channel"
	plans                 syntax.NSID = "fund.at.funding.plan"
	dependencies          syntax.NSID = "fund.at.graph.dependency"
	legacy                syntax.NSID = "fund.at.endorse"
	legacyContributeLinks syntax.NSID = "fund.at.contribute"
	legacyDependencies    syntax.NSID = "fund.at.dependency"
)

// The links that /funding reads.
const (
	dependsOn   record.Path = "#dependsOn"
	planChannel record.Path = "#channel"
)

//go:embed lexicons
var lexicons embed.FS

//go:embed openapi.json
var openAPI []byte

// App describes the app.
func App() app.App {
	endorsing := func(nsid syntax.NSID) index.Rules {
		filter := subjectFilter("endorsedSubject", "The endorsed subject, in any spelling.", nsid, record.Subject)
		return index.Rules{Filters: []index.Filter{filter}, Counter: endorsements}
	}
	depending := func(nsid syntax.NSID) index.Rules {
		filter := subjectFilter("dependsOn", "The subject that is depended on, in any spelling.", nsid, dependsOn)
		return index.Rules{Filters: []index.Filter{filter}}
	}
	return app.App{
		Name: Name, Lexicons: lexicons,
		Traits: map[syntax.NSID]record.Traits{
			legacy:             {Subject: subjectIn("uri"), Search: []string{"uri"}},
			current:            {Subject: subjectIn("subject"), Search: []string{"subject"}},
			legacyDependencies: {Read: readDependency("uri")},
			dependencies:       {Read: readDependency("subject")},
			plans:              {Read: readChannels},
		},
		Rules: map[syntax.NSID]index.Rules{
			legacy: endorsing(legacy), current: endorsing(current),
			legacyDependencies: depending(legacyDependencies), dependencies: depending(dependencies),
		},
		Keys:    []*index.KeyKind{endorserKeys, endorsedKeys},
		GraphQL: graphql.Extension{Fields: addFields},
		Routes:  routes, OpenAPI: openAPI,
	}
}

// subjectIn takes `subject`, else `uri`, in either collection, as at.fund does.
// The error for a record with neither names the one that its lexicon declares.
func subjectIn(declared string) func(raw string) (string, error) {
	return func(raw string) (string, error) {
		for _, property := range [...]string{"subject", "uri"} {
			written := gjson.Get(raw, property)
			if written.Type == gjson.Null {
				continue
			}
			if written.Type != gjson.String {
				return "", fmt.Errorf("property %q is not a string", property)
			}
			key, err := normalize.Subject(written.Str)
			if err != nil {
				return "", fmt.Errorf("property %q cannot be endorsed: %w", property, err)
			}
			return key, nil
		}
		return "", fmt.Errorf("property %q is missing", declared)
	}
}

// readDependency links the subject in a property. A record that names no subject is still served.
func readDependency(property string) func(*record.Reading) {
	return func(r *record.Reading) {
		if key, err := normalize.Subject(r.Get(property).Str); err == nil {
			r.Add(dependsOn, key)
		}
	}
}

func readChannels(r *record.Reading) {
	r.Each("channels", func(channel string) { r.Add(planChannel, channel) })
}

func addFields(b *graphql.Builder) {
	extend := func(c *graphql.Collection) {
		c.Add("endorsedSubject: String!", "The endorsed DID or hostname, normalised.", func(e index.Entry) engine.Value {
			return engine.String(e.Link(record.Subject))
		})
		if c.Column("subject") < 0 {
			c.Add("subject: String", "The record's own uri property, as written.", c.Scalar("uri", lexicon.String))
		}
	}
	b.Extend(legacy, extend)
	b.Extend(current, extend)
}

// findKey returns the key that a query means by a text, and a spelling that finds it again.
//
// A client must be able to ask for any subject as a reply prints it. But normalising a key
// a second time may change it, as it does "a.example.", or refuse it, as it does "[::1]".
// So a key that is in use stands for itself, and one that would not is spelled as it was asked.
func findKey(s *index.Snapshot, text string) (key, spelling string, err error) {
	key, err = normalize.Subject(text)
	switch {
	case err == nil && key == text, text != "" && inUse(s, text):
		return text, text, nil
	case err != nil:
		return "", "", err
	}
	if again, _ := normalize.Subject(key); again != key && !inUse(s, key) {
		return key, text, nil
	}
	return key, key, nil
}

// inUse reports whether anyone endorses a key, or depends on it.
func inUse(s *index.Snapshot, key string) bool {
	for _, nsid := range [...]syntax.NSID{dependencies, legacyDependencies} {
		for range s.Table(nsid).Linking(dependsOn, key) {
			return true
		}
	}
	return Count(s, key) > 0
}

// withoutAt drops the @ that people type before a handle. Only queries lose it: in a record
// it is part of the key, as it is for at.fund.
func withoutAt(asked string) string {
	if rest, found := strings.CutPrefix(strings.TrimLeftFunc(asked, unicode.IsSpace), "@"); found {
		return rest
	}
	return asked
}

// subjectFilter is findKey for GraphQL, over the keys that a collection links at a path.
func subjectFilter(name, description string, of syntax.NSID, path record.Path) index.Filter {
	// Paths finds each value that is a key, and this finds the rest.
	respelled := func(s *index.Snapshot, values []string) iter.Seq[index.Entry] {
		var keys []string
		for _, value := range values {
			if key, _, err := findKey(s, value); err == nil && key != value {
				keys = append(keys, key)
			}
		}
		return seq.Each(keys, func(key string) iter.Seq[index.Entry] { return s.Table(of).Linking(path, key) })
	}
	return index.Filter{Name: name, Description: description, Type: index.ByKey, Key: CheckSubject, Paths: []record.Path{path}, Find: respelled}
}

// oddHost matches the short hosts that a URL may have, and that are refused without one.
var oddHost = regexp.MustCompile(`^(\.|\[[0-9a-f:]+\])$`)

// CheckSubject refuses what can be neither a spelling nor a key. It returns a query's subject without its @.
func CheckSubject(asked string) (string, error) {
	text := withoutAt(asked)
	const longestSpelling, longestKey = 2048, 16 << 10 // lower case and encoding lengthen a name
	lengthened := len(text) > longestSpelling && len(text) <= longestKey && !strings.ContainsAny(text, "/: ")
	if lengthened || oddHost.MatchString(text) {
		return text, nil
	}
	_, err := normalize.Subject(text)
	return text, err
}
