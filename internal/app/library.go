package app

import (
	"fmt"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/lexicon"
	"endorsed/internal/record"
)

// A library has every app, with its lexicons read. Those of an app that is
// off bring no collection, but other documents may still refer to them.
type library []readApp

type readApp struct {
	App
	lexicon.Folder
}

func readApps(apps []App) (library, error) {
	var l library
	for _, a := range apps {
		folder, err := lexicon.Read(a.Lexicons, a.Rename)
		if err != nil {
			return nil, fmt.Errorf("the lexicons of %s: %w", a.Name, err)
		}
		l = append(l, readApp{a, folder})
	}
	return l, nil
}

// catalog has the collections of the apps that are on, and those added from folders.
func (l library) catalog(on []App, folders []lexicon.Folder, added []syntax.NSID) (*index.Catalog, error) {
	var documents []lexicon.Folder
	traits, rules := map[syntax.NSID]record.Traits{}, map[syntax.NSID]index.Rules{}
	for _, a := range l {
		documents = append(documents, a.Folder)
		isOn := slices.ContainsFunc(on, func(other App) bool { return other.Name == a.Name })
		for _, nsid := range a.Records() {
			if isOn {
				traits[nsid], rules[nsid] = a.Traits[nsid], a.Rules[nsid]
			} else { // if a folder brings it, its tombstones must still keep what the app will need
				traits[nsid] = record.Traits{Outlasts: a.Traits[nsid].Outlasts}
			}
		}
	}
	schemas, err := lexicon.Resolve(append(documents, folders...)...)
	if err != nil {
		return nil, err
	}
	var collections []*record.Collection
	for _, schema := range schemas {
		nsid := syntax.NSID(schema.ID)
		own := traits[nsid]
		if folders == nil {
			own.Relies = nil // its own lexicon declares them
		}
		_, builtIn := rules[nsid]
		if builtIn || slices.Contains(added, nsid) {
			collection := record.NewCollection(schema, own)
			collection.BuiltIn = builtIn
			collections = append(collections, collection)
		}
	}
	return index.NewCatalog(collections, rules), nil
}
