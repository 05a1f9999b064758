package atfund

import (
	"github.com/labstack/echo/v4"

	"endorsed/internal/index"
	"endorsed/internal/web/reply"
)

type topPage struct {
	Subjects []count `json:"subjects"`
	Unmerged bool    `json:"unmerged,omitzero"`
	// Cursor is left out of the last page, so that a short list is as it was before lists had pages.
	Cursor *string `json:"cursor,omitzero"`
}

func (r *request) mostEndorsed() error {
	if err := r.prepare(r.readPaging); err != nil {
		return err
	}
	return r.answer(echo.MIMEApplicationJSON, func(s *index.Snapshot) ([]byte, error) {
		ranked, err := r.rank(everyone)
		if r.Merge || r.Viewer != "" {
			return reply.Encode(topPage{ranked.counts(s, r.options), ranked.unmerged, ranked.cursor}, err)
		}
		counts := make([]count, len(ranked.rows))
		for i, row := range ranked.rows { // the score is all that there is to tell
			counts[i] = count{Subject: row.Subject, Count: row.Score}
		}
		return reply.Encode(topPage{Subjects: counts, Cursor: ranked.cursor}, err)
	})
}
