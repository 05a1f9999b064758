package atfund

import (
	"github.com/labstack/echo/v4"

	"endorsed/internal/web/reply"
)

type topPage struct {
	Subjects []count `json:"subjects"`
	Unmerged bool    `json:"unmerged,omitzero"`
	// Cursor is left out of the last page, so that a short list is as it was before lists had pages.
	Cursor *string `json:"cursor,omitzero"`
}

func (s *server) mostEndorsed(c echo.Context) error {
	o, p, err := listParams(c)
	if err != nil {
		return err
	}
	ctx, cancel := lookupContext(c)
	defer cancel()
	err = s.readFollows(ctx, &o)
	if err != nil {
		return err
	}
	snapshot := s.Index.Acquire()
	defer snapshot.Release()
	ranked, err := s.rank(ctx, c, snapshot, everyone, o.Merge, p)
	if err != nil {
		return err
	}
	page := topPage{Unmerged: ranked.unmerged, Cursor: ranked.cursor}
	if o.Merge || o.Viewer != "" {
		page.Subjects = ranked.counts(o)
		return reply.JSON(c, page)
	}
	page.Subjects = make([]count, len(ranked.rows))
	for i, r := range ranked.rows { // the score is all that there is to tell
		page.Subjects[i] = count{Subject: r.Subject, Count: r.Score}
	}
	return reply.JSON(c, page)
}
