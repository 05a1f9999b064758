package atfund

import (
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/labstack/echo/v4"

	"endorsed/internal/index"
)

// A ranking is a page of a list.
type ranking struct {
	snapshot *index.Snapshot
	rows     []row
	// total counts the rows of all pages, if the list offers them all.
	total    int
	unmerged bool
	cursor   *string
}

// rank reads a page of a list. Only its look-ups end with ctx. It keeps one
// snapshot through them, or a row's rank and its counts could disagree.
func (s *server) rank(ctx context.Context, c echo.Context, snapshot *index.Snapshot, l list, merge bool, p paging) (ranking, error) {
	here := cursor{List: path.Base(c.Path())}
	after, err := parseCursor(p.cursor, here.List, merge)
	if err != nil {
		return ranking{}, err
	}
	if merge {
		err = s.admitMerge(c)
		if err != nil {
			return ranking{}, err
		}
		defer s.merges.Release(1)
	}
	var m merger
	fill := func(to *page) error {
		return s.inTurn(c, func() {
			l(c.Request().Context(), snapshot, to, m)
			to.trim()
		})
	}
	if merge {
		hostnames := &page{limit: maxHostnames, onlyHandles: true}
		err = fill(hostnames)
		if err != nil {
			return ranking{}, err
		}
		m = s.newMerger(ctx, hostnames)
		here.Merged = m.digest()
	}
	if p.cursor != "" && after.Merged != here.Merged {
		return ranking{}, errRegrouped
	}
	picked := &page{after: after.rank, limit: p.limit, rows: make([]row, 0, p.limit+1)}
	err = fill(picked)
	if err != nil {
		return ranking{}, err
	}

	result := ranking{snapshot: snapshot, rows: picked.rows, total: picked.offered, unmerged: m.cut || len(m.failures) > 0}
	if merge {
		lookUpEach(len(result.rows), func(i int) {
			r := &result.rows[i]
			r.aliases, r.doubt = s.aliases(ctx, snapshot, r.Subject, m)
		})
	}
	if picked.more() {
		here.rank = picked.rows[len(picked.rows)-1].rank
		result.cursor = new(here.String())
	}
	return result, nil
}

// aliases finds the other names of a row, and says why it may lack one.
// A name that the list does not have still adds to the count of all endorsers.
func (s *server) aliases(ctx context.Context, snapshot *index.Snapshot, subject string, m merger) (aliases []string, doubt error) {
	if !isDID(subject) {
		return nil, m.doubt(subject)
	}
	var names []string
	if parts := m.parts[subject]; parts != nil {
		aliases = slices.Clone(parts[1:])
		names = namesOf(snapshot, subject, subject, handleOf(parts[1]))
	} else {
		names, doubt = s.names(ctx, subject, true)
	}
	for _, name := range names[1:] {
		switch {
		case m.group(name) == subject:
		case m.mayList(name) && snapshot.SetSize(name) > 0:
			doubt = fmt.Errorf("could not merge %s: %s may have a row of its own", subject, name)
		default:
			aliases = append(aliases, name)
		}
	}
	slices.Sort(aliases)
	return aliases, doubt
}

// counts gives every row its count and, if there is a viewer, its networkCount.
func (r ranking) counts(o options) []count {
	follows := r.snapshot.Circle(o.follows())
	counts := make([]count, len(r.rows))
	for i, row := range r.rows {
		tally := follows.Tally(append([]string{row.Subject}, row.aliases...), "", 0)
		counts[i] = count{Subject: row.Subject, Aliases: row.aliases, Count: tally.Count}
		if o.Viewer != "" {
			counts[i].NetworkCount = new(tally.Among)
		}
		if row.doubt != nil {
			counts[i].Error = row.doubt.Error()
		}
	}
	return counts
}
