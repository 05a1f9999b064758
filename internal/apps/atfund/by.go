package atfund

import (
	"net/http"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/labstack/echo/v4"

	"endorsed/internal/web/reply"
)

type subjectsPage struct {
	DID      syntax.DID `json:"did"`
	Count    int        `json:"count"`
	Subjects []string   `json:"subjects"`
	// Counts has a row for each of Subjects, if there is a viewer or a merge to tell of.
	Counts   []count `json:"counts,omitzero"`
	Unmerged int     `json:"unmerged,omitzero"`
	Cursor   *string `json:"cursor"`
}

func (s *server) endorsedBy(c echo.Context) error {
	o, p, err := listParams(c)
	if err != nil {
		return err
	}
	ctx, cancel := lookupContext(c)
	defer cancel()
	did, err := s.account(ctx, "did", c.QueryParam("did"), http.StatusNotFound)
	if err != nil {
		return err
	}
	follows, err := s.follows(ctx, o)
	if err != nil {
		return err
	}
	snapshot := s.Index.Snapshot()
	var ranked ranking
	if o.Merge { // every score is 1, so this too is by name
		ranked, err = s.rank(ctx, c, snapshot, newAmong(snapshot, []string{string(did)}), true, p)
	} else {
		ranked = s.memberships(did, p)
	}
	if err != nil {
		return err
	}
	page := subjectsPage{DID: did, Count: ranked.total, Unmerged: ranked.unmerged, Cursor: ranked.cursor}
	for _, r := range ranked.rows {
		page.Subjects = append(page.Subjects, r.Subject)
	}
	if o.Merge || o.Viewer != "" {
		page.Counts = ranked.counts(snapshot.Circle(follows), o.Viewer != "")
	}
	return reply.JSON(c, page)
}

// memberships reads no more than its page. Its cursor is the last subject.
func (s *server) memberships(did syntax.DID, p paging) ranking {
	total, subjects, more := s.Index.Memberships(did, p.cursor, p.limit)
	ranked := ranking{total: total, cursor: nextCursor(subjects, more)}
	for _, subject := range subjects {
		ranked.rows = append(ranked.rows, rankedRow{row: row{rank: rank{1, subject}}, names: []string{subject}})
	}
	return ranked
}
