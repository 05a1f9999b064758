package atfund

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
)

// maxHostnames bounds the look-ups that put one list in order.
const maxHostnames = 1000

// A merger knows which of a list's hostnames are accounts. A merged row may rank above
// both its parts, so that must be known before any page is cut. The zero merger merges nothing.
type merger struct {
	// dids has the account of each hostname that was looked up, or "" if it is none.
	dids map[string]string
	// parts has the subjects of each merged row, by its DID, which comes first.
	parts    map[string][]string
	failures map[string]error
	// cut says that the list has more hostnames than were looked up.
	cut bool
}

// newMerger identifies the hostnames on a page of a list that has no other subjects.
func (d *directory) newMerger(hostnames *page) merger {
	m := merger{dids: map[string]string{}, parts: map[string][]string{}, failures: map[string]error{}, cut: hostnames.more()}
	for _, r := range hostnames.rows {
		did, _, err := d.identify(r.Subject)
		if err != nil {
			m.failures[r.Subject] = err
			continue
		}
		m.dids[r.Subject] = did
		if did == "" {
			continue
		}
		if m.parts[did] == nil {
			m.parts[did] = []string{did}
		}
		m.parts[did] = append(m.parts[did], r.Subject)
	}
	return m
}

// group returns the DID of the merged row that a subject is part of, or "".
func (m merger) group(subject string) string {
	if m.parts[subject] != nil {
		return subject
	}
	return m.dids[subject]
}

// mayList reports whether a hostname may be in the list.
func (m merger) mayList(hostname string) bool {
	_, known := m.dids[hostname]
	return known || m.failures[hostname] != nil || m.cut
}

// doubt says why a subject that stands alone may belong to another's row.
func (m merger) doubt(subject string) error {
	if _, known := m.dids[subject]; known || handleOf(subject) == "" {
		return nil
	}
	if err := m.failures[subject]; err != nil {
		return err
	}
	return fmt.Errorf("could not merge %s: only the %d most endorsed hostnames of a list are looked up", subject, maxHostnames)
}

// digest differs between two mergers that group a list differently.
func (m merger) digest() string {
	sum := sha256.New()
	for _, hostname := range slices.Sorted(maps.Keys(m.dids)) {
		if did := m.dids[hostname]; did != "" {
			fmt.Fprintln(sum, hostname, did)
		}
	}
	return base64.RawURLEncoding.EncodeToString(sum.Sum(nil)[:9])
}
