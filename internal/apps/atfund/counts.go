package atfund

import (
	"github.com/labstack/echo/v4"

	"endorsed/internal/index"
	"endorsed/internal/network"
	"endorsed/internal/web/reply"
)

const maxSubjects = 1000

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

func (r *request) counts() error {
	var body struct {
		options
		Subjects []string `json:"subjects"`
	}
	errBody := reply.ReadJSON(r, &body, reply.ListLimits{"subjects": maxSubjects, "follows": network.MaxFollows})
	if errBody == nil && body.Subjects == nil {
		errBody = reply.BadRequest("subjects must be a list")
	}
	r.options = body.options
	if err := r.prepare(func() error { return errBody }); err != nil {
		return err
	}
	return r.answer(echo.MIMEApplicationJSON, func(s *index.Snapshot) ([]byte, error) {
		if r.Merge {
			r.survey()
		}
		follows, counts := newCircle(s, r.follows()), make([]count, len(body.Subjects))
		for i, written := range body.Subjects {
			counts[i] = r.count(follows, written)
		}
		return reply.Encode(map[string][]count{"counts": counts}, nil)
	})
}

func (r *request) count(follows circle, written string) count {
	asked, err := findSubject(r.snapshot, written)
	if err != nil {
		return count{Subject: written, NetworkCount: new(0), Error: err.Error()}
	}
	names, err := r.names(asked.key, r.Merge)
	all, among := follows.tally(names)
	result := count{Subject: asked.spelling, Aliases: names[1:], Count: all, NetworkCount: &among}
	if err != nil {
		result.Error = err.Error()
	}
	return result
}
