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
	rows []rankedRow
	// total counts the rows of all pages, if the list offers them all.
	total    int
	unmerged int
	cursor   *string
}

// A rankedRow knows its names: its subject, and then any that are merged into it.
type rankedRow struct {
	row
	names []string
	// doubt says why it may lack one.
	doubt error
}

// rank reads a page of a list. Only its look-ups end with ctx.
func (s *server) rank(ctx context.Context, c echo.Context, snapshot *index.Snapshot, l list, merge bool, p paging) (ranking, error) {
	here := cursor{List: path.Base(c.Path())}
	after, err := parseCursor(p.cursor, here.List, merge)
	if err != nil {
		return ranking{}, err
	}
	request := c.Request().Context()
	var m merger
	if merge {
		hostnames := &page{limit: maxHostnames}
		err = s.scan(request, hostnames, func() { l.hostnames(request, hostnames) })
		if err != nil {
			return ranking{}, err
		}
		m = s.newMerger(ctx, hostnames)
		here.Merged = m.digest()
	}
	if p.cursor != "" && after.Merged != here.Merged {
		return ranking{}, errRegrouped
	}
	picked := &page{after: after.rank, limit: p.limit}
	err = s.scan(request, picked, func() { l.fill(request, picked, m) })
	if err != nil {
		return ranking{}, err
	}

	result := ranking{rows: make([]rankedRow, len(picked.rows)), total: picked.offered, unmerged: m.unmerged}
	for i, r := range picked.rows {
		result.rows[i] = rankedRow{row: r, names: []string{r.Subject}}
	}
	if merge {
		lookUpEach(len(result.rows), func(i int) { s.addNames(ctx, snapshot, &result.rows[i], l, m) })
	}
	if picked.more() {
		here.rank = picked.rows[len(picked.rows)-1].rank
		result.cursor = new(here.String())
	}
	return result, request.Err()
}

// scan fills a page in its turn.
func (s *server) scan(ctx context.Context, p *page, fill func()) error {
	return s.inTurn(ctx, func() {
		fill()
		p.trim()
	})
}

// addNames finds a row's other names. Those that the list lacks still add to its count of all endorsers.
func (s *server) addNames(ctx context.Context, snapshot *index.Snapshot, r *rankedRow, l list, m merger) {
	if !isDID(r.Subject) {
		r.doubt = m.doubt(r.Subject)
		return
	}
	var names []string
	if parts := m.parts[r.Subject]; parts != nil {
		r.names = parts
		names = slices.Concat(parts, namesOf(snapshot, r.Subject, r.Subject, handleOf(parts[1])))
	} else {
		names, r.doubt = s.names(ctx, snapshot, r.Subject, true)
	}
	aliases := slices.DeleteFunc(names, func(name string) bool { return name == r.Subject })
	slices.Sort(aliases)
	names = slices.Insert(slices.Compact(aliases), 0, r.Subject)
	adds := func(name string) bool { return !slices.Contains(r.names, name) && snapshot.SetSize(name) > 0 }
	if added := slices.IndexFunc(names, adds); added >= 0 && l.score(names) != r.Score {
		r.doubt = fmt.Errorf("could not merge %s: %s has a row of its own", r.Subject, names[added])
		return
	}
	r.names = names
}

// counted gives a row its counts. It has a networkCount only if withNetwork.
func (r rankedRow) counted(follows index.Circle, withNetwork bool) count {
	tally := follows.Tally(r.names, "", 0)
	result := count{Subject: r.Subject, Aliases: r.names[1:], Count: tally.Count}
	if withNetwork {
		result.NetworkCount = new(tally.Among)
	}
	if r.doubt != nil {
		result.Error = r.doubt.Error()
	}
	return result
}

// counts gives every row its counts.
func (r ranking) counts(follows index.Circle, withNetwork bool) []count {
	counts := make([]count, len(r.rows))
	for i, row := range r.rows {
		counts[i] = row.counted(follows, withNetwork)
	}
	return counts
}
