package atfund

import (
	"fmt"
	"path"
	"slices"

	"endorsed/internal/index"
)

// A ranking is a page of a list.
type ranking struct {
	rows []row
	// total counts the rows of all pages, if the list offers them all.
	total    int
	unmerged bool
	cursor   *string
}

// rank reads a page of a list.
func (r *request) rank(l list) (ranking, error) {
	here := cursor{List: path.Base(r.Path())}
	after, err := parseCursor(r.cursor, here.List, r.Merge)
	if err != nil {
		return ranking{}, err
	}
	var m merger
	if r.Merge {
		hostnames := &page{limit: maxHostnames, onlyHandles: true}
		r.survey()
		if r.open || len(r.handles)+len(r.unasked) > 0 {
			l(r.snapshot, hostnames, m)
			hostnames.trim()
		}
		m = r.newMerger(hostnames)
		here.Merged = m.digest()
	}
	switch {
	case r.lacking != nil:
		return ranking{}, errLacking
	case r.cursor != "" && after.Merged != here.Merged:
		return ranking{}, errRegrouped
	}
	picked := &page{after: after.rank, limit: r.limit, rows: make([]row, 0, r.limit+1)}
	l(r.snapshot, picked, m)
	picked.trim()

	result := ranking{rows: picked.rows, total: picked.offered, unmerged: m.cut || len(m.failures) > 0}
	if r.Merge {
		for i := range result.rows {
			row := &result.rows[i]
			row.aliases, row.doubt = r.aliases(row.Subject, m)
		}
	}
	if picked.more() {
		here.rank = picked.rows[len(picked.rows)-1].rank
		result.cursor = new(here.String())
	}
	return result, nil
}

// aliases finds the other names of a row, and says why it may lack one.
// A name that the list does not have still adds to the count of all endorsers.
func (d *directory) aliases(subject string, m merger) (aliases []string, doubt error) {
	if !isDID(subject) {
		return nil, m.doubt(subject)
	}
	known := subject
	if parts := m.parts[subject]; parts != nil {
		known, aliases = parts[1], slices.Clone(parts[1:])
	}
	names, doubt := d.names(known, true)
	for _, name := range names[1:] {
		switch {
		case m.group(name) == subject:
		case m.mayList(name) && Count(d.snapshot, name) > 0:
			doubt = fmt.Errorf("could not merge %s: %s may have a row of its own", subject, name)
		default:
			aliases = append(aliases, name)
		}
	}
	slices.Sort(aliases)
	return aliases, doubt
}

// counts gives every row its count and, if there is a viewer, its networkCount.
func (r ranking) counts(s *index.Snapshot, o options) []count {
	follows := newCircle(s, o.follows())
	counts := make([]count, len(r.rows))
	for i, row := range r.rows {
		all, among := follows.tally(append([]string{row.Subject}, row.aliases...))
		counts[i] = count{Subject: row.Subject, Aliases: row.aliases, Count: all}
		if o.Viewer != "" {
			counts[i].NetworkCount = new(among)
		}
		if row.doubt != nil {
			counts[i].Error = row.doubt.Error()
		}
	}
	return counts
}
