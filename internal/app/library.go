package app

import (
	"crypto/sha256"
	"fmt"
	"hash/crc32"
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

// rename applies the renaming of every app, on or off.
func (l library) rename(nsid string) string {
	for _, a := range l {
		if a.Rename != nil {
			nsid = a.Rename(nsid)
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
		for _, a := range l {
			if on[a.Name] {
				offered[name] = append(offered[name], a.Records()...)
			}
		}
	}
	return offered
}

// catalog has the collections of the apps that are on, and those added from folders.
// A vendored document replaces a built-in one only if its collection is among them.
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
	for _, a := range on {
		for _, timeline := range a.Timelines {
			list(timeline, rules)
		}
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
		_, builtIn := rules[nsid]
		if builtIn || slices.Contains(added, nsid) {
			collection := record.NewCollection(schema, own)
			collection.BuiltIn = builtIn
			collections = append(collections, collection)
		}
	}
	catalog := index.NewCatalog(collections, rules)
	catalog.Digest, err = digest(on, folders, catalog.Streamed())
	l.keep(catalog, on, folders)
	return catalog, err
}

// keep gives a catalog its kinds of public key. A part counts as checked, since the keys of the app that it is part of may be.
func (l library) keep(catalog *index.Catalog, on []App, folders []lexicon.Folder) {
	sum := crc32.NewIEEE()
	for _, a := range l {
		if !slices.ContainsFunc(on, func(other App) bool { return other.Name == a.Name }) {
			catalog.Left = append(catalog.Left, a.Keys...)
			continue
		}
		catalog.Kept = append(catalog.Kept, a.Keys...)
		checked := a.Part
		for _, kind := range a.Keys {
			checked = checked || kind.Checked
			fmt.Fprintln(sum, kind.Word)
		}
		if checked && slices.ContainsFunc(folders, func(folder lexicon.Folder) bool { return folder.Differing(a.Folder) != nil }) {
			_, _ = sum.Write(catalog.Digest[:])
		}
	}
	catalog.KeptID = int64(sum.Sum32())
}

// list tells the rules of a timeline's collections about it.
func list(timeline *index.Timeline, rules map[syntax.NSID]index.Rules) {
	for _, nsid := range timeline.Of {
		if own, isOn := rules[nsid]; isOn {
			own.Timelines = append(own.Timelines, timeline)
			rules[nsid] = own
		}
	}
}

// digest leaves out the apps' own documents, which are part of the program.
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
