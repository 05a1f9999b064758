package atfund

import (
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/labstack/echo/v4"

	"endorsed/internal/index"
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

func (r *request) endorsedBy() error {
	var did syntax.DID
	err := r.prepare(r.readPaging, func() (err error) {
		did, err = r.account(r.QueryParam("did"))
		return err
	})
	if err != nil {
		return err
	}
	return r.answer(echo.MIMEApplicationJSON, func(s *index.Snapshot) ([]byte, error) {
		ranked, err := r.memberships(did)
		page := subjectsPage{DID: did, Count: ranked.total, Subjects: make([]string, len(ranked.rows)), Unmerged: ranked.unmerged, Cursor: ranked.cursor}
		for i, row := range ranked.rows {
			page.Subjects[i] = row.Subject
		}
		if r.Merge || r.Viewer != "" {
			page.Counts = ranked.counts(s, r.options)
		}
		return reply.Encode(page, err)
	})
}

// account resolves the parameter did, which may be a handle.
func (r *request) account(text string) (syntax.DID, error) {
	id, err := parseAccount("did", text)
	if err != nil || id.IsDID() {
		return id.DID(), err
	}
	s := r.Index.Acquire()
	stored, _ := s.Identify(string(id))
	s.Release()
	if stored != "" {
		return syntax.DID(stored), nil
	}
	account, err := r.resolve("did", id)
	return account.DID, err
}

// memberships reads no more than its page, and its cursor is the last subject, unless it merges.
func (r *request) memberships(did syntax.DID) (ranking, error) {
	if r.Merge { // every score is 1, so this too is by name
		return r.rank(among(func() []string { return []string{string(did)} }))
	}
	if _, isRank := decodeCursor(r.cursor); isRank {
		return ranking{}, foreignCursor(r.cursor)
	}
	endorsed, more := firstOf(endorsedBy(r.snapshot, string(did), r.cursor), r.limit)
	ranked := ranking{total: r.snapshot.Counted(endorsements).Len(ofAccount, string(did)), cursor: nextCursor(endorsed, more)}
	ranked.rows = make([]row, len(endorsed))
	for i, subject := range endorsed {
		ranked.rows[i].rank = rank{1, subject}
	}
	return ranked, nil
}
