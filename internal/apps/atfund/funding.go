package atfund

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/labstack/echo/v4"

	"endorsed/internal/web/reply"
)

type fundingPage struct {
	Subject string   `json:"subject"`
	Aliases []string `json:"aliases,omitempty"`
	// DID is null for a hostname that is no account's handle.
	DID *string `json:"did"`
	steward
	Dependents dependents `json:"dependents"`
	Cursor     *string    `json:"cursor"`
}

type dependents struct {
	Count        int      `json:"count"`
	NetworkCount *int     `json:"networkCount,omitzero"`
	DIDs         []string `json:"dids"`
}

// funding gives a steward's funding details, and a page of those who depend on it.
func (s *server) funding(c echo.Context) error {
	asked, errSubject := s.subjectParam(c)
	o, p, errParams := listParams(c)
	after, errCursor := p.afterDID()
	if err := cmp.Or(errSubject, errParams, errCursor); err != nil {
		return err
	}
	ctx, cancel := lookupContext(c)
	defer cancel()
	err := s.readFollows(ctx, &o)
	if err != nil {
		return err
	}
	// Records are kept by DID, so a hostname is looked up even without merge.
	names, err := s.names(ctx, asked.key, o.Merge || !isDID(asked.key))
	if err != nil {
		return reply.Problem(http.StatusBadGateway, "%v", err)
	}
	page := fundingPage{Subject: asked.spelling}
	if i := slices.IndexFunc(names, isDID); i >= 0 {
		page.DID = &names[i]
	}
	if !o.Merge {
		names = names[:1]
	}
	page.Aliases = names[1:]
	err = s.inTurn(c, func() {
		snapshot := s.Index.Acquire()
		defer snapshot.Release()
		if page.DID != nil {
			page.steward = readSteward(snapshot, *page.DID)
		}
		all := dependentsOf(snapshot, names)
		page.Dependents, page.Cursor = pageOfDependents(all, after, p.limit)
		if o.Viewer != "" {
			page.Dependents.NetworkCount = new(countAmong(all, o.followed))
		}
	})
	if err != nil {
		return err
	}
	return reply.JSON(c, page)
}

func pageOfDependents(all []string, after syntax.DID, limit int) (dependents, *string) {
	start, found := slices.BinarySearch(all, string(after))
	if found {
		start++
	}
	end := min(start+limit, len(all))
	dids := slices.Clone(all[start:end]) // or the reply would keep them all
	return dependents{Count: len(all), DIDs: dids}, nextCursor(dids, end < len(all))
}

// countAmong counts those of some distinct accounts that are in a sorted list.
func countAmong(sorted []string, accounts []syntax.DID) (among int) {
	for _, did := range accounts {
		if _, found := slices.BinarySearch(sorted, string(did)); found {
			among++
		}
	}
	return among
}
