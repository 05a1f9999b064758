package app

import (
	"fmt"
	"strings"

	"endorsed/internal/graphql"
	"endorsed/internal/lexicon"
)

func (c Choice) warnings(s Selection, builtIn library, folders []lexicon.Folder) ([]string, error) {
	var warnings []string
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }

	switch {
	case len(s.Catalog.All) == 0:
		warn("nothing is indexed; turn an app on with --apps, or add collections with --lexicons")
	case s.Catalog.Signals() == nil:
		warn("every indexed collection is kept for known authors only, so no new author can become known")
	}
	for later, folder := range folders {
		for _, warning := range folder.Warnings {
			warn("--lexicons %s: %s", c.Lexicons[later], warning)
		}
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
		warn("--lexicons refers to %s, which it does not define; a value there is served as JSON, unchecked", join(missing))
	}
	retyped, err := builtIn.retyped(s)
	if retyped != nil {
		warn("--lexicons changes the GraphQL type of built-in fields, which may break their clients: %s", strings.Join(retyped, "; "))
	}
	return warnings, err
}

// missing lists the definitions that the collections refer to and no document has.
// A union's are not among them, as a union often lists more than a folder has.
func (s Selection) missing() (ids []string) {
	var schemas []*lexicon.Type
	for _, c := range s.Catalog.All {
		schemas = append(schemas, c.Schema)
	}
	for _, t := range lexicon.Within(schemas...) {
		if t.Kind == lexicon.Unknown && t.ID != "" {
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
