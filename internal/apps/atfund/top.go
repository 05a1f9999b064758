package atfund

import (
	"github.com/labstack/echo/v4"

	"endorsed/internal/web/reply"
)

type topPage struct {
	Subjects []count `json:"subjects"`
	Unmerged int     `json:"unmerged,omitzero"`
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
	follows, err := s.follows(ctx, o)
	if err != nil {
		return err
	}
	snapshot := s.Index.Snapshot()
	ranked, err := s.rank(ctx, c, snapshot, everyone{snapshot}, o.Merge, p)
	if err != nil {
		return err
	}
	page := topPage{Unmerged: ranked.unmerged, Cursor: ranked.cursor}
	if o.Merge || o.Viewer != "" {
		page.Subjects = ranked.counts(snapshot.Circle(follows), o.Viewer != "")
		return reply.JSON(c, page)
	}
	for _, r := range ranked.rows { // the score is all that there is to tell
		page.Subjects = append(page.Subjects, count{Subject: r.Subject, Count: r.Score})
	}
	return reply.JSON(c, page)
}
