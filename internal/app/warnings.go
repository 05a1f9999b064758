package app

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/graphql"
	"endorsed/internal/lexicon"
	"endorsed/internal/record"
)

// wholeNetwork begins the collections that nearly every account writes.
const wholeNetwork = "app.bsky."

func (c Choice) warnings(s Selection, builtIn library, folders []lexicon.Folder) ([]string, error) {
	var warnings []string
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }

	switch {
	case len(s.Catalog.All) == 0:
		warn("nothing is indexed; turn an app on with --apps, or add collections with --lexicons")
	case s.Catalog.Listed() == nil:
		warn("every indexed collection is kept for known authors only, so no new author can become known")
	}
	if vendored := c.vendored(s); len(vendored) > 0 {
		warn("--lexicons brings in all of Bluesky's %s; choose the collections to index with --collections, or keep these for known authors with --known-only", join(vendored))
	}
	for later, folder := range folders {
		for earlier := range later {
			if differing := folder.Differing(folders[earlier]); differing != nil {
				warn("--lexicons %s replaces other versions, in %s, of %s", c.Lexicons[later], c.Lexicons[earlier], join(differing))
			}
		}
	}
	if folders == nil {
		return warnings, nil
	}
	if missing := s.missing(); missing != nil {
		warn("--lexicons refers to %s, which it does not define; an object there is dropped, or spoils a record that requires it", join(missing))
	}
	retyped, err := builtIn.retyped(s)
	if retyped != nil {
		warn("--lexicons changes the GraphQL type of built-in fields, which may break their clients: %s", strings.Join(retyped, "; "))
	}
	return warnings, err
}

// vendored returns Bluesky's collections that are indexed for everyone, unless they were asked for by name.
func (c Choice) vendored(s Selection) []syntax.NSID {
	nsids := record.Matching(wholeNetwork+"*", s.Catalog.Listed())
	for _, pattern := range c.Collections {
		if strings.HasPrefix(pattern, wholeNetwork) {
			named := record.Matching(pattern, nsids)
			nsids = slices.DeleteFunc(nsids, func(nsid syntax.NSID) bool { return slices.Contains(named, nsid) })
		}
	}
	return nsids
}

// missing lists the definitions that the collections refer to and no document has.
// A union's are not among them: it is served as JSON, which loses nothing.
func (s Selection) missing() (ids []string) {
	var schemas []*lexicon.Type
	for _, c := range s.Catalog.All {
		schemas = append(schemas, c.Schema)
	}
	for _, t := range lexicon.Within(schemas...) {
		if t.Kind == lexicon.Unresolved && t.ID != "" {
			ids = append(ids, t.ID)
		}
	}
	return ids
}

// retyped compares a selection's schema with the one that its apps have alone.
func (l library) retyped(s Selection) ([]string, error) {
	alone, err := l.catalog(s.Apps, nil, nil)
	if err != nil {
		return nil, err
	}
	before, err := graphql.Schema(alone, Extensions(s.Apps))
	if err != nil {
		return nil, err
	}
	after, err := graphql.Schema(s.Catalog, Extensions(s.Apps))
	if err != nil {
		return nil, err
	}
	return before.Retyped(after), nil
}
