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
	err := s.readFollows(ctx, &request.options)
	if err != nil {
		return err
	}
	counts, names := make([]count, len(request.Subjects)), make([][]string, len(request.Subjects))
	find := func(i int) { counts[i], names[i] = s.findNames(ctx, request.Subjects[i], request.Merge) }
	if request.Merge {
		lookUpEach(len(counts), find)
	} else {
		for i := range counts {
			find(i)
		}
	}
	snapshot := s.Index.Acquire()
	defer snapshot.Release()
	follows := snapshot.Circle(request.follows())
	for i := range counts {
		if err := ended(c); err != nil {
			return err
		}
		var tally index.Tally
		if names[i] != nil {
			tally = follows.Tally(names[i], "", 0)
		}
		counts[i].Count, counts[i].NetworkCount = tally.Count, new(tally.Among)
	}
	return reply.JSON(c, map[string][]count{"counts": counts})
}

// findNames returns a row that lacks its numbers, and the keys to count. A bad subject has none.
func (s *server) findNames(ctx context.Context, written string, merge bool) (count, []string) {
	asked, err := s.findSubject(written)
	if err != nil {
		return count{Subject: written, Error: err.Error()}, nil
	}
	names, err := s.names(ctx, asked.key, merge)
	result := count{Subject: asked.spelling, Aliases: names[1:]}
	if err != nil {
		result.Error = err.Error()
	}
	return result, names
}
