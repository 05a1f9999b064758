package atfund

import (
	"cmp"
	"context"

	"github.com/labstack/echo/v4"

	"endorsed/internal/index"
	"endorsed/internal/network"
	"endorsed/internal/web/reply"
)

const maxSubjects = 1000

type countsRequest struct {
	options
	Subjects []string `json:"subjects"`
}

// A count is one subject's row in a reply.
type count struct {
	Subject      string   `json:"subject"`
	Aliases      []string `json:"aliases,omitempty"`
	Count        int      `json:"count"`
	NetworkCount *int     `json:"networkCount,omitzero"`
	Endorsers    []string `json:"endorsers,omitzero"`
	// Error keeps one bad subject from failing the others.
	Error string `json:"error,omitzero"`
}

func (s *server) counts(c echo.Context) error {
	var request countsRequest
	errBody := reply.ReadJSON(c, &request, reply.ListLimits{"subjects": maxSubjects, "follows": network.MaxFollows})
	errParams := request.addParams(c)
	if err := cmp.Or(errParams, errBody); err != nil {
		return err
	}
	if request.Subjects == nil {
		return reply.BadRequest("subjects must be a list")
	}
	ctx, cancel := lookupContext(c)
	defer cancel()
	follows, err := s.follows(ctx, request.options)
	if err != nil {
		return err
	}
	snapshot := s.Index.Snapshot()
	circle := snapshot.Circle(follows)
	counts := make([]count, len(request.Subjects))
	countOne := func(i int) {
		if c.Request().Context().Err() == nil {
			counts[i] = s.count(ctx, snapshot, request.Subjects[i], request.Merge, circle)
		}
	}
	if request.Merge {
		lookUpEach(len(counts), countOne)
	} else {
		for i := range counts {
			countOne(i)
		}
	}
	if err := c.Request().Context().Err(); err != nil {
		return err
	}
	return reply.JSON(c, map[string][]count{"counts": counts})
}

func (s *server) count(ctx context.Context, snapshot *index.Snapshot, written string, merge bool, follows index.Circle) count {
	asked, err := findSubject(snapshot, written)
	if err != nil {
		return count{Subject: written, NetworkCount: new(0), Error: err.Error()}
	}
	names, err := s.names(ctx, snapshot, asked.key, merge)
	tally := follows.Tally(names, "", 0)
	result := count{Subject: asked.spelling, Aliases: names[1:], Count: tally.Count, NetworkCount: new(tally.Among)}
	if err != nil {
		result.Error = err.Error()
	}
	return result
}
