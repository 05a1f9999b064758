package app

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/lexicon"
	"endorsed/internal/record"
)

// None is the choice of no app.
const None = "none"

// A Choice is what an operator asks to index. Each field is the flag of its name.
type Choice struct {
	Apps, Lexicons, Collections, KnownOnly []string
}

// A Selection is what a Choice comes to.
type Selection struct {
	Apps    []App
	Catalog *index.Catalog
	// Warnings tell of what the operator may not have meant.
	Warnings []string
}

// Select applies the choice to the available apps. An error begins with the flag at fault.
func (c Choice) Select(available []App) (Selection, error) {
	on, err := c.chooseApps(available)
	if err != nil {
		return Selection{}, fmt.Errorf("--apps: %w", err)
	}
	l, err := newLibrary(available, on)
	if err != nil {
		return Selection{}, err
	}
	folders, err := c.readFolders(l.rename)
	if err != nil {
		return Selection{}, fmt.Errorf("--lexicons: %w", err)
	}
	added, err := c.chooseCollections(l, folders)
	if err != nil {
		return Selection{}, fmt.Errorf("--collections: %w", err)
	}
	catalog, err := l.catalog(folders, added)
	if err != nil {
		return Selection{}, err
	}
	knownOnly, err := l.matching(c.KnownOnly, catalog.Streamed(), "indexed collection")
	if err != nil {
		return Selection{}, fmt.Errorf("--known-only: %w", err)
	}
	apps := slices.DeleteFunc(slices.Clone(available), func(a App) bool { return !on[a.Name] })
	if catalog.Digest, err = digest(apps, folders, catalog.Streamed()); err != nil {
		return Selection{}, err
	}
	l.addKeys(catalog, folders)
	for _, nsid := range knownOnly {
		catalog.Get(nsid).KnownOnly = true
	}
	catalog.Settle(Names(apps))
	catalog.Offered = l.offered(available)
	selection := Selection{Apps: apps, Catalog: catalog}
	selection.Warnings, err = c.warnings(selection, l, folders)
	return selection, err
}

// chooseApps returns the names of the apps that are on.
func (c Choice) chooseApps(available []App) (map[string]bool, error) {
	choices := slices.Sorted(slices.Values(Names(available)))
	hint := fmt.Sprintf("choose from %s, or %s", strings.Join(choices, ", "), None)
	if len(c.Apps) == 0 {
		return nil, fmt.Errorf("the list is empty; %s", hint)
	}
	on := map[string]bool{}
	for _, typed := range c.Apps {
		switch name := strings.ToLower(typed); {
		case name == None && len(c.Apps) > 1:
			return nil, fmt.Errorf("%s cannot go with an app; %s", None, hint)
		case name != None && !slices.Contains(choices, name):
			return nil, fmt.Errorf("%.100q is not an app; %s", typed, hint)
		default:
			turnOn(name, available, on)
		}
	}
	return on, nil
}

func turnOn(name string, available []App, on map[string]bool) {
	for _, a := range available {
		if a.Name != name || on[name] {
			continue
		}
		on[name] = true
		for _, other := range a.With {
			turnOn(other, available, on)
		}
	}
}

func (c Choice) readFolders(rename func(nsid string) string) ([]lexicon.Folder, error) {
	var folders []lexicon.Folder
	for _, dir := range c.Lexicons {
		folder, err := lexicon.Open(dir, rename)
		if err != nil {
			return nil, fmt.Errorf("lexicons in %s: %w", dir, err)
		}
		folders = append(folders, folder)
	}
	return folders, nil
}

// chooseCollections returns those that the folders add. A vendored one must be asked for by its prefix.
func (c Choice) chooseCollections(l library, folders []lexicon.Folder) ([]syntax.NSID, error) {
	var offered []syntax.NSID
	for _, folder := range folders {
		offered = append(offered, folder.Records()...)
	}
	own := slices.DeleteFunc(slices.Clone(offered), isVendored)
	if len(c.Collections) == 0 {
		for _, pattern := range c.KnownOnly {
			if isVendored(pattern) {
				own = append(own, record.Matching(pattern, offered)...)
			}
		}
		return own, nil
	}
	var chosen []syntax.NSID
	for _, pattern := range c.Collections {
		among := own // so a pattern as wide as app.* names nothing that is vendored
		if isVendored(pattern) {
			among = offered
		}
		matched, err := l.matching([]string{pattern}, among, "record type in a --lexicons folder")
		if err != nil {
			return nil, err
		}
		chosen = append(chosen, matched...)
	}
	return chosen, nil
}

// vendored begins the NSIDs of the lexicons that apps copy in order to refer to them.
// To index their records would be to subscribe to all of Bluesky.
var vendored = []string{"app.bsky.", "chat.bsky.", "com.atproto."}

func isVendored[T ~string](name T) bool {
	return slices.ContainsFunc(vendored, func(prefix string) bool { return strings.HasPrefix(string(name), prefix) })
}

// matching returns those of nsids that patterns name. Each pattern must name one.
func (l library) matching(patterns []string, nsids []syntax.NSID, what string) ([]syntax.NSID, error) {
	var all []syntax.NSID
	for _, pattern := range patterns {
		matched := record.Matching(pattern, nsids)
		if matched == nil { // it may have a name from before the renaming
			matched = record.Matching(l.rename(pattern), nsids)
		}
		if matched == nil && len(nsids) == 0 {
			return nil, fmt.Errorf("%.100q matches nothing, as there is no %s", pattern, what)
		}
		if matched == nil {
			return nil, fmt.Errorf("%.100q matches no %s; choose from %s", pattern, what, join(nsids))
		}
		all = append(all, matched...)
	}
	return all, nil
}

func join[T ~string](names []T) string {
	sorted := slices.Compact(slices.Sorted(slices.Values(names)))
	texts := make([]string, len(sorted))
	for i, name := range sorted {
		texts[i] = string(name)
	}
	return strings.Join(texts, ", ")
}
