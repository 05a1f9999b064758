package atfund

import (
	"net/http"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/labstack/echo/v4"

	"endorsed/internal/index"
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
func (r *request) funding() error {
	if err := r.prepare(r.readPaging, r.checkAccountCursor); err != nil {
		return err
	}
	return r.answer(echo.MIMEApplicationJSON, func(s *index.Snapshot) ([]byte, error) { return reply.Encode(r.readFunding(s)) })
}

func (r *request) readFunding(s *index.Snapshot) (page fundingPage, err error) {
	asked, err := r.subjectParam()
	if err != nil {
		return page, err
	}
	// Records are kept by DID, so a hostname is looked up even without merge.
	names, err := r.names(asked.key, r.Merge || !isDID(asked.key))
	if err != nil {
		return page, reply.Problem(http.StatusBadGateway, "%v", err)
	}
	if i := slices.IndexFunc(names, isDID); i >= 0 {
		page.DID, page.steward = &names[i], readSteward(s, names[i])
	}
	if !r.Merge {
		names = names[:1]
	}
	all := dependentsOf(s, names)
	page.Subject, page.Aliases = asked.spelling, names[1:]
	page.Dependents, page.Cursor = pageOfDependents(all, r.cursor, r.limit)
	if r.Viewer != "" {
		page.Dependents.NetworkCount = new(countAmong(all, r.followed))
	}
	return page, nil
}

func pageOfDependents(all []string, after string, limit int) (dependents, *string) {
	start, found := slices.BinarySearch(all, after)
	if found {
		start++
	}
	end := min(start+limit, len(all))
	dids := all[start:end]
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
