package atfund

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/labstack/echo/v4"

	"endorsed/internal/app"
	"endorsed/internal/index"
	"endorsed/internal/network"
	"endorsed/internal/web/pages"
	"endorsed/internal/web/reply"
)

const badgePath = "/endorsements/badge.svg"

func routes(host app.Host) ([]app.Route, error) {
	route := func(method, path string, handle func(*request) error) app.Route {
		return app.Route{Method: method, Path: path, Handle: func(c echo.Context) error {
			r, err := newRequest(c, host)
			if err != nil {
				return err
			}
			return handle(r)
		}}
	}
	return []app.Route{
		route(http.MethodGet, "/endorsements", serveEndorsers),
		route(http.MethodGet, "/endorsements/by", serveBy),
		route(http.MethodGet, "/endorsements/top", serveTop),
		route(http.MethodGet, badgePath, serveBadge),
		route(http.MethodPost, "/endorsements/counts", serveCounts),
		route(http.MethodGet, "/endorsements/network", serveNetwork),
		route(http.MethodPost, "/endorsements/network", serveNetwork),
		route(http.MethodGet, "/funding", serveFunding),
	}, nil
}

// A request has the options that the routes share.
type request struct {
	http    echo.Context
	index   *index.Index
	lookups *lookups

	merge          bool
	viewer, cursor string
	limit          int
	// posted has the follows in a body. followed has the viewer's, and is shared with the network's cache.
	posted   []string
	followed []syntax.DID
}

func newRequest(c echo.Context, host app.Host) (r *request, err error) {
	r = &request{
		http: c, index: host.Index, lookups: newLookups(c.Request().Context(), host.Network),
		viewer: c.QueryParam("viewer"), cursor: c.QueryParam("cursor"),
	}
	r.merge, err = reply.BoolParam(c, "merge")
	if err == nil && c.Path() != badgePath { // which ignores the parameters that it does not take
		r.limit, err = reply.LimitParam(c)
	}
	return r, err
}

// bodyOptions are those that a POST may have in its body.
type bodyOptions struct {
	Follows []string `json:"follows"`
	Viewer  string   `json:"viewer"`
	Merge   bool     `json:"merge"`
}

func (r *request) add(body bodyOptions) {
	r.posted, r.viewer, r.merge = body.Follows, cmp.Or(body.Viewer, r.viewer), body.Merge || r.merge
}

// follows returns the posted accounts and the viewer's follows, sorted and distinct.
// It is nil only if the request has neither a list nor a viewer.
func (r *request) follows() []string {
	if r.posted == nil && r.viewer == "" {
		return nil
	}
	dids := append(make([]string, 0, len(r.posted)+len(r.followed)), r.posted...)
	for _, did := range r.followed {
		dids = append(dids, string(did))
	}
	slices.Sort(dids)
	return slices.Compact(dids)
}

// errLacking discards what was made of a snapshot.
var errLacking = errors.New("some names have yet to be looked up")

// answer replies with what read makes of a snapshot.
//
// A request must not wait for the network while it holds a snapshot and a turn on the
// processor. So read is given a directory, which only notes the names that it lacks. If
// there are any, they are looked up, and read is called again on a new snapshot.
func (r *request) answer(contentType string, read func(*directory) ([]byte, error)) (err error) {
	// A full check of 20,000 would cost more than the answer, and a bad DID matches nobody.
	if i := slices.IndexFunc(r.posted, func(did string) bool { return !isDID(did) }); i >= 0 {
		return reply.BadRequest("follows[%d] %.100q is not a DID", i, r.posted[i])
	}
	if r.viewer != "" {
		if r.followed, err = r.lookups.follows(r.viewer); err != nil {
			return err
		}
	}
	for {
		var d *directory
		err := app.Read(r.http, r.index, contentType, func(s *index.Snapshot) ([]byte, error) {
			d = &directory{snapshot: s, lookups: r.lookups}
			body, err := read(d)
			if d.lacking != nil {
				return nil, errLacking
			}
			return body, err
		})
		if !errors.Is(err, errLacking) {
			return err
		}
		d.lookUpLacking()
	}
}

// checkAccountCursor is for a list of accounts, whose cursor is the last DID of a page.
func (r *request) checkAccountCursor() error {
	if _, err := syntax.ParseDID(r.cursor); err != nil && r.cursor != "" {
		return foreignCursor(r.cursor)
	}
	return nil
}

func accountCursor(page []string, more bool) *string {
	if !more {
		return nil
	}
	return &page[len(page)-1]
}

// A subjectCount is one subject in a reply.
type subjectCount struct {
	key          string
	Subject      string   `json:"subject"`
	Aliases      []string `json:"aliases,omitempty"`
	Count        int      `json:"count"`
	NetworkCount *int     `json:"networkCount,omitzero"`
	Endorsers    []string `json:"endorsers,omitzero"`
	// Error keeps one bad subject from failing the others.
	Error string `json:"error,omitzero"`
}

// findSubject reads a subject as a query spells it.
func findSubject(s *index.Snapshot, asked string) (subjectCount, error) {
	key, spelling, err := findKey(s, withoutAt(asked))
	if err != nil {
		return subjectCount{Subject: asked}, err
	}
	if withoutAt(spelling) != spelling {
		spelling = "@" + spelling
	}
	return subjectCount{key: key, Subject: spelling}, nil
}

func (c *subjectCount) names() []string { return append([]string{c.key}, c.Aliases...) }

// count fills in the count and, unless the circle is of no follows, the network count.
func (c *subjectCount) count(follows circle) {
	all, among := follows.tally(c.names())
	c.Count = all
	if follows.dids != nil {
		c.NetworkCount = new(among)
	}
}

func countEach(rows []subjectCount, follows circle) {
	for i := range rows {
		rows[i].count(follows)
	}
}

// subject reads the parameter of that name, with its aliases if the request merges.
func (r *request) subject(d *directory) (subjectCount, error) {
	asked := r.http.QueryParam("subject")
	found, err := findSubject(d.snapshot, asked)
	if err != nil {
		return found, reply.BadRequest("subject %.100q: %v", asked, err)
	}
	if r.merge {
		if found.Aliases, err = d.aliases(found.key); err != nil {
			return found, reply.Problem(http.StatusBadGateway, "%v", err)
		}
	}
	return found, nil
}

type endorsersPage struct {
	subjectCount
	Cursor *string `json:"cursor"`
}

func serveEndorsers(r *request) error {
	if err := r.checkAccountCursor(); err != nil {
		return err
	}
	return r.answer(echo.MIMEApplicationJSON, func(d *directory) ([]byte, error) {
		found, err := r.subject(d)
		if err != nil {
			return nil, err
		}
		found.count(newCircle(d.snapshot, r.follows()))
		var more bool
		found.Endorsers, more = endorsersOfAny(d.snapshot, found.names(), r.cursor, r.limit)
		return reply.Encode(endorsersPage{found, accountCursor(found.Endorsers, more)}, nil)
	})
}

func serveCounts(r *request) error {
	const maxSubjects = 1000
	var body struct {
		bodyOptions
		Subjects []string `json:"subjects"`
	}
	if err := reply.ReadJSON(r.http, &body, reply.ListLimits{"subjects": maxSubjects, "follows": network.MaxFollows}); err != nil {
		return err
	}
	if body.Subjects == nil {
		return reply.BadRequest("subjects must be a list")
	}
	if body.Follows == nil { // this route always gives a networkCount
		body.Follows = []string{}
	}
	r.add(body.bodyOptions)
	return r.answer(echo.MIMEApplicationJSON, func(d *directory) ([]byte, error) {
		if r.merge {
			d.survey()
		}
		rows := make([]subjectCount, len(body.Subjects))
		for i, asked := range body.Subjects {
			found, err := findSubject(d.snapshot, asked)
			if err == nil && r.merge {
				found.Aliases, err = d.aliases(found.key)
			}
			if err != nil {
				found.Error = err.Error()
			}
			rows[i] = found
		}
		countEach(rows, newCircle(d.snapshot, r.follows()))
		return reply.Encode(map[string][]subjectCount{"counts": rows}, nil)
	})
}

type topPage struct {
	Subjects []subjectCount `json:"subjects"`
	Unmerged bool           `json:"unmerged,omitzero"`
	Cursor   *string        `json:"cursor,omitzero"` // absent from the last page, where the other routes have null
}

func serveTop(r *request) error {
	return r.answer(echo.MIMEApplicationJSON, func(d *directory) ([]byte, error) {
		ranked, err := r.rank(d, everyone(d.snapshot))
		if r.merge || r.viewer != "" { // otherwise a row's score is its count
			countEach(ranked.Subjects, newCircle(d.snapshot, r.follows()))
		}
		return reply.Encode(topPage{ranked.Subjects, ranked.Unmerged, ranked.Cursor}, err)
	})
}

func serveNetwork(r *request) error {
	var body struct {
		bodyOptions
		Limit  *int   `json:"limit"`
		Cursor string `json:"cursor"`
	}
	if r.http.Request().Method == http.MethodPost {
		if err := reply.ReadJSON(r.http, &body, reply.ListLimits{"follows": network.MaxFollows}); err != nil {
			return err
		}
	}
	r.add(body.bodyOptions)
	r.limit, r.cursor = *cmp.Or(body.Limit, &r.limit), cmp.Or(body.Cursor, r.cursor)
	switch {
	case r.limit < 1 || r.limit > reply.MaxLimit:
		return reply.BadRequest("limit %d is not a number from 1 to %d", r.limit, reply.MaxLimit)
	case r.viewer == "" && r.posted == nil:
		return reply.BadRequest("give a viewer, or POST a list of follows")
	}
	return r.answer(echo.MIMEApplicationJSON, func(d *directory) ([]byte, error) {
		ranked, err := r.rank(d, among(d.snapshot, r.follows()))
		for i, row := range ranked.Subjects {
			ranked.Subjects[i].NetworkCount = new(row.Count)
		}
		countEach(ranked.Subjects, newCircle(d.snapshot, nil))
		return reply.Encode(ranked, err)
	})
}

type byPage struct {
	DID      string         `json:"did"`
	Count    int            `json:"count"`
	Subjects []string       `json:"subjects"`
	Counts   []subjectCount `json:"counts,omitzero"`
	Unmerged bool           `json:"unmerged,omitzero"`
	Cursor   *string        `json:"cursor"`
}

func serveBy(r *request) error {
	did, err := r.lookups.account(r.index, r.http.QueryParam("did"))
	if err != nil {
		return err
	}
	return r.answer(echo.MIMEApplicationJSON, func(d *directory) ([]byte, error) {
		endorsed := byOne(d.snapshot, did)
		if r.merge {
			endorsed = among(d.snapshot, []string{did})
		}
		ranked, err := r.rank(d, endorsed)
		page := byPage{DID: did, Count: ranked.total, Unmerged: ranked.Unmerged, Cursor: ranked.Cursor}
		for i, row := range ranked.Subjects {
			page.Subjects = append(page.Subjects, row.Subject)
			ranked.Subjects[i].Endorsers = nil
		}
		if r.merge || r.viewer != "" {
			page.Counts = ranked.Subjects
			countEach(page.Counts, newCircle(d.snapshot, r.follows()))
		}
		return reply.Encode(page, err)
	})
}

// In badgeSVG, textLength fits the words to their boxes, whatever font the reader has.
const badgeSVG = `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="20" role="img"><title>%[2]s: endorsed by %[3]s</title>` +
	`<clipPath id="c"><rect width="%[1]d" height="20" rx="3"/></clipPath>` +
	`<g clip-path="url(#c)"><rect width="80" height="20" fill="#444d49"/><rect x="80" width="%[1]d" height="20" fill="#17795a"/></g>` +
	`<g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">` +
	`<text x="6" y="14" textLength="68">endorsed by</text><text x="86" y="14" textLength="%[4]d">%[3]s</text></g></svg>` + "\n"

func serveBadge(r *request) error {
	const widthOfRest, widthOfLetter = 92, 7
	return r.answer("image/svg+xml", func(d *directory) ([]byte, error) {
		found, err := r.subject(d)
		if err != nil || d.lacking != nil { // a failure must not get the headers of an image
			return nil, err
		}
		found.count(newCircle(d.snapshot, r.follows()))
		header := r.http.Response().Header()
		header.Set(echo.HeaderCacheControl, "public, max-age=60")
		header.Set(echo.HeaderContentSecurityPolicy, pages.Policy)

		text := strconv.Itoa(found.Count)
		if header.Get(reply.CompleteHeader) != "true" {
			text += "+"
		}
		if found.NetworkCount != nil {
			text += fmt.Sprintf(" (%d followed)", *found.NetworkCount)
		}
		var title strings.Builder
		_ = xml.EscapeText(&title, []byte(found.Subject)) // it also replaces what XML cannot hold
		return fmt.Appendf(nil, badgeSVG, widthOfRest+widthOfLetter*len(text), title.String(), text, widthOfLetter*len(text)), nil
	})
}
