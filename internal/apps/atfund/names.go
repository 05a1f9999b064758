package atfund

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/network"
)

// A directory tells which names are one account, by the index if it can and otherwise by the network's answers.
type directory struct {
	client  *network.Client
	answers map[string]alias
	rounds  int // of look-ups so far
	reading
}

// A reading is what a directory has learned from one snapshot.
type reading struct {
	snapshot *index.Snapshot
	lacking  []string

	// After a survey, handles has the endorsed hostname of each DID that has one, and unasked the hostnames that
	// are yet to be looked up. open says that some others failed, or were not reached.
	surveyed, open bool
	handles        map[string]string
	unasked        []string
}

// maxRounds has room for a list's hostnames, for the other hostnames and for the DIDs. Names may go on coming after that.
const maxRounds = 4

// An alias is the other name of a DID or a handle, where each names the other.
type alias struct {
	name string
	err  error
}

func aliasOf(names []string, err error) alias { return alias{strings.Join(names, ""), err} }

func isDID(key string) bool { return strings.HasPrefix(key, "did:") }

// handleOf returns the handle that a key may be, or "". The host of a URL keeps its last dot.
func handleOf(key string) string {
	if isDID(key) {
		return ""
	}
	handle, _ := syntax.ParseHandle(strings.TrimSuffix(key, "."))
	return string(handle)
}

func (d *directory) begin(s *index.Snapshot) { d.reading = reading{snapshot: s} }

// find reports false for a name that has to be looked up.
func (d *directory) find(name string) (alias, bool) {
	switch did, handle := d.snapshot.Identify(name); {
	case did == name:
		return alias{name: handle}, true
	case did != "":
		return alias{name: did}, true
	case isDID(name) && d.surveyed && (d.handles[name] != "" || !d.open && d.unasked == nil):
		return alias{name: d.handles[name]}, true
	}
	if answer, asked := d.answers[name]; asked {
		return answer, true
	}
	answer := aliasOf(d.client.Aliases(ended, name))
	return answer, answer.err != context.Canceled || d.rounds == maxRounds //nolint:errorlint // a look-up's own failure is wrapped
}

// ended asks the network for what it has at hand.
var ended = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// survey goes through the endorsed hostnames, for a reading that has many DIDs. A DID's handle
// changes a count only if it is among those, so once they are all known no DID needs a look-up.
func (d *directory) survey() {
	d.surveyed, d.handles = true, map[string]string{}
	left := maxHostnames
	for set := range mostEndorsed(d.snapshot, notDIDs, rank{}) {
		left--
		if left < 0 {
			d.open = true
			return
		}
		handle := handleOf(set.Subject)
		if handle == "" {
			continue
		}
		if answer, known := d.find(handle); known {
			d.handles[answer.name], d.open = handle, d.open || answer.err != nil
		} else {
			d.unasked = append(d.unasked, handle)
		}
	}
}

// worthAsking returns the names that the reading lacked, with hostnames in the place of DIDs if they are fewer.
func (d *directory) worthAsking() []string {
	names := d.lacking
	if hostnames := slices.DeleteFunc(slices.Clone(names), isDID); d.surveyed && !d.open && len(d.unasked) < len(names)-len(hostnames) {
		names = slices.Concat(hostnames, d.unasked)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// identify returns the DID and the handle of the account that a key names. It
// returns neither unless each names the other.
func (d *directory) identify(key string) (did, handle string, err error) {
	name := key
	if !isDID(key) {
		name = handleOf(key)
	}
	if name == "" {
		return "", "", nil
	}
	switch answer, known := d.find(name); {
	case !known:
		d.lacking = append(d.lacking, name)
	case answer.err != nil:
		err = fmt.Errorf("could not merge %s: %w", key, answer.err)
	case answer.name != "" && isDID(key):
		return key, answer.name, nil
	case answer.name != "":
		return answer.name, name, nil
	}
	return "", "", err
}

// names returns a key and, if merge is set, the others that verifiably name the same
// account. It returns the key even with an error.
func (d *directory) names(key string, merge bool) ([]string, error) {
	if !merge {
		return []string{key}, nil
	}
	did, handle, err := d.identify(key)
	if did == "" {
		return []string{key}, err
	}
	others := []string{did, handle}
	if inUse(d.snapshot, handle+".") {
		others = append(others, handle+".")
	}
	return append([]string{key}, slices.DeleteFunc(others, func(name string) bool { return name == key })...), nil
}
