package app

import (
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/graphql"
	"endorsed/internal/index"
	"endorsed/internal/lexicon"
	"endorsed/internal/record"
)

// A library has every app, on or off. The lexicons of one that is off bring no
// collection, but other documents may still refer to them.
type library []builtIn

type builtIn struct {
	app      App
	on       bool
	lexicons lexicon.Folder
}

func newLibrary(available []App, on map[string]bool) (library, error) {
	var l library
	for _, a := range available {
		folder, err := lexicon.Read(a.Lexicons, a.Rename)
		if err != nil {
			return nil, fmt.Errorf("the lexicons of %s: %w", a.Name, err)
		}
		l = append(l, builtIn{a, on[a.Name], folder})
	}
	return l, nil
}

// rename applies the renaming of every app.
func (l library) rename(nsid string) string {
	for _, b := range l {
		if b.app.Rename != nil {
			nsid = b.app.Rename(nsid)
		}
	}
	return nsid
}

// offered returns the collections of each app, with those of the apps that it turns on.
func (l library) offered(apps []App) map[string][]syntax.NSID {
	offered := map[string][]syntax.NSID{}
	for _, name := range Names(apps) {
		on := map[string]bool{}
		turnOn(name, apps, on)
		for _, b := range l {
			if on[b.app.Name] {
				offered[name] = append(offered[name], b.lexicons.Records()...)
			}
		}
	}
	return offered
}

// catalog has the collections of the apps that are on, and those added from folders. A folder's
// document replaces a built-in one, but a vendored one does so only if its collection is added.
func (l library) catalog(folders []lexicon.Folder, added []syntax.NSID) (*index.Catalog, error) {
	var documents []lexicon.Folder
	var timelines []*index.Timeline
	traits, rules := map[syntax.NSID]record.Traits{}, map[syntax.NSID]index.Rules{}
	for _, b := range l {
		documents = append(documents, b.lexicons)
		for _, nsid := range b.lexicons.Records() {
			if b.on {
				traits[nsid], rules[nsid] = b.app.Traits[nsid], b.app.Rules[nsid]
			} else { // if a folder brings it, its tombstones must still keep what the app will need
				traits[nsid] = record.Traits{Outlasts: b.app.Traits[nsid].Outlasts}
			}
		}
		if b.on {
			timelines = append(timelines, b.app.Timelines...)
		}
	}
	for nsid, own := range rules {
		for _, timeline := range timelines {
			if slices.Contains(timeline.Of, nsid) {
				own.Timelines = append(own.Timelines, timeline)
			}
		}
		rules[nsid] = own
	}
	schemas, err := lexicon.Resolve(documents, folders, func(nsid syntax.NSID) bool {
		return !isVendored(nsid) || slices.Contains(added, nsid)
	})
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
		if _, ofApp := rules[nsid]; ofApp || slices.Contains(added, nsid) {
			collection := record.NewCollection(schema, own)
			collection.BuiltIn = ofApp
			collections = append(collections, collection)
		}
	}
	return index.NewCatalog(collections, rules), nil
}

// digest covers all that an operator can change about how a row is indexed. It leaves out
// the apps' own documents, which are part of the program.
func digest(on []App, folders []lexicon.Folder, nsids []syntax.NSID) ([sha256.Size]byte, error) {
	sum := sha256.New()
	for _, a := range on {
		fmt.Fprintln(sum, a.Name)
	}
	fmt.Fprintln(sum, nsids)
	for _, folder := range folders {
		if err := folder.Print(sum); err != nil {
			return [sha256.Size]byte{}, err
		}
	}
	return [sha256.Size]byte(sum.Sum(nil)), nil
}

// addKeys gives a catalog its kinds of public key, and a number that changes when their contents
// may. The store records that number, so that the keys are repaired after a change. A folder
// changes it by replacing a lexicon of an app with checked keys, or of a part of another app.
func (l library) addKeys(catalog *index.Catalog, folders []lexicon.Folder) {
	sum := crc32.NewIEEE()
	for _, b := range l {
		if !b.on {
			catalog.Left = append(catalog.Left, b.app.Keys...)
			continue
		}
		catalog.Kept = append(catalog.Kept, b.app.Keys...)
		checked := b.app.Part
		for _, kind := range b.app.Keys {
			checked = checked || kind.Checked
			fmt.Fprintln(sum, kind.Word)
		}
		if checked && slices.ContainsFunc(folders, func(folder lexicon.Folder) bool { return folder.Differing(b.lexicons) != nil }) {
			_, _ = sum.Write(catalog.Digest[:])
		}
	}
	catalog.KeptID = int64(sum.Sum32())
}

func (c Choice) warnings(s Selection, l library, folders []lexicon.Folder) ([]string, error) {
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
	retyped, err := l.retyped(s)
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
	alone, err := l.catalog(nil, nil)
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
