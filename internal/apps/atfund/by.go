package atfund

import (
	"context"
	"errors"
	"net/http"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/labstack/echo/v4"

	"endorsed/internal/index"
	"endorsed/internal/network"
	"endorsed/internal/web/reply"
)

type subjectsPage struct {
	DID      syntax.DID `json:"did"`
	Count    int        `json:"count"`
	Subjects []string   `json:"subjects"`
	// Counts has a row for each of Subjects, if there is a viewer or a merge to tell of.
	Counts   []count `json:"counts,omitzero"`
	Unmerged bool    `json:"unmerged,omitzero"`
	Cursor   *string `json:"cursor"`
}

func (s *server) endorsedBy(c echo.Context) error {
	o, p, err := listParams(c)
	if err != nil {
		return err
	}
	ctx, cancel := lookupContext(c)
	defer cancel()
	did, err := s.account(ctx, c.QueryParam("did"))
	if err != nil {
		return err
	}
	err = s.readFollows(ctx, &o)
	if err != nil {
		return err
	}
	snapshot := s.Index.Acquire()
	defer snapshot.Release()
	var ranked ranking
	if o.Merge { // every score is 1, so this too is by name
		ranked, err = s.rank(ctx, c, snapshot, among(func() []string { return []string{string(did)} }), true, p)
	} else {
		ranked, err = memberships(snapshot, did, p)
	}
	if err != nil {
		return err
	}
	page := subjectsPage{DID: did, Count: ranked.total, Unmerged: ranked.unmerged, Cursor: ranked.cursor}
	page.Subjects = make([]string, len(ranked.rows))
	for i, r := range ranked.rows {
		page.Subjects[i] = r.Subject
	}
	if o.Merge || o.Viewer != "" {
		page.Counts = ranked.counts(o)
	}
	return reply.JSON(c, page)
}

// account resolves the parameter did, which may be a handle.
func (s *server) account(ctx context.Context, text string) (syntax.DID, error) {
	id, err := parseAccount("did", text)
	if err != nil || id.IsDID() {
		return id.DID(), err
	}
	account, err := s.Network.Resolve(ctx, id)
	switch {
	case errors.Is(err, network.ErrNotFound):
		return "", reply.Problem(http.StatusNotFound, "did %s: %v", id, err)
	case err != nil:
		return "", reply.Problem(http.StatusBadGateway, "could not resolve did %s: %v", id, err)
	}
	return account.DID, nil
}

// memberships reads no more than its page. Its cursor is the last subject.
func memberships(snapshot *index.Snapshot, did syntax.DID, p paging) (ranking, error) {
	if _, isRank := decodeCursor(p.cursor); isRank {
		return ranking{}, foreignCursor(p.cursor)
	}
	total, subjects, more := snapshot.Memberships(did, p.cursor, p.limit)
	ranked := ranking{snapshot: snapshot, total: total, cursor: nextCursor(subjects, more)}
	ranked.rows = make([]row, len(subjects))
	for i, subject := range subjects {
		ranked.rows[i].rank = rank{1, subject}
	}
	return ranked, nil
}
