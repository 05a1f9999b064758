package atfund

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/labstack/echo/v4"

	"endorsed/internal/app/seq"
	"endorsed/internal/index"
	"endorsed/internal/web/reply"
)

// A fundingPage is what an account says about its funding, and a page of those who depend on it.
type fundingPage struct {
	Subject string   `json:"subject"`
	Aliases []string `json:"aliases,omitempty"`
	// DID is null for a hostname that is no account's handle.
	DID          *string      `json:"did"`
	Declaration  *declaration `json:"declaration"`
	Contribute   *contribute  `json:"contribute"`
	Channels     []channel    `json:"channels"`
	Plans        []plan       `json:"plans"`
	Dependencies []dependency `json:"dependencies"`
	// Legacy says that a legacy collection gave the link or the dependencies.
	Legacy bool `json:"legacy"`
	// Truncated names the lists that were cut.
	Truncated  []string   `json:"truncated,omitempty"`
	Dependents dependents `json:"dependents"`
	Cursor     *string    `json:"cursor"`
}

type declaration struct {
	EntityType string `json:"entityType,omitzero"`
	Role       string `json:"role,omitzero"`
}

type contribute struct {
	URL   string `json:"url"`
	Label string `json:"label,omitzero"`
}

type channel struct {
	RKey        syntax.RecordKey `json:"rkey"`
	ChannelType string           `json:"channelType"`
	URI         *string          `json:"uri,omitzero"`
	Description *string          `json:"description,omitzero"`
}

type plan struct {
	RKey        syntax.RecordKey `json:"rkey"`
	Name        string           `json:"name"`
	Status      *string          `json:"status,omitzero"`
	Description *string          `json:"description,omitzero"`
	Amount      *int64           `json:"amount,omitzero"`
	Currency    *string          `json:"currency,omitzero"`
	Frequency   *string          `json:"frequency,omitzero"`
	Channels    []string         `json:"channels,omitempty"`
}

type dependency struct {
	// Subject is normalised, and absent if Written cannot be.
	Subject string `json:"subject,omitzero"`
	Written string `json:"written"`
	Label   string `json:"label,omitzero"`
}

type dependents struct {
	Count        int      `json:"count"`
	NetworkCount *int     `json:"networkCount,omitzero"`
	DIDs         []string `json:"dids"`
}

func serveFunding(r *request) error {
	if err := r.checkAccountCursor(); err != nil {
		return err
	}
	return r.answer(echo.MIMEApplicationJSON, func(d *directory) ([]byte, error) {
		found, err := r.subject(d)
		if err != nil {
			return nil, err
		}
		did := found.key
		if !isDID(did) { // records are kept by DID, so a hostname is looked up even without merge
			if did, _, err = d.identify(found.key); err != nil {
				return nil, reply.Problem(http.StatusBadGateway, "%v", err)
			}
		}
		page := fundingPage{Subject: found.Subject, Aliases: found.Aliases}
		if did != "" {
			page.readAccount(d.snapshot, did)
		}
		page.Dependents, page.Cursor = r.pageOf(dependentsOf(d.snapshot, found.names()))
		return reply.Encode(page, nil)
	})
}

// readAccount falls back to each legacy collection where at.fund does.
func (p *fundingPage) readAccount(s *index.Snapshot, did string) {
	p.DID = &did
	if e := s.Table(declarations).Self(did); e.Exists() {
		p.Declaration = &declaration{e.Text("entityType"), e.Text("role")}
	}
	if e := cmp.Or(s.Table(contributeLinks).Self(did), s.Table(legacyContributeLinks).Self(did)); e.Exists() {
		p.Contribute = &contribute{e.Text("url"), e.Text("label")}
		p.Legacy = e.Is(legacyContributeLinks)
	}
	for _, e := range p.cut("channels", slices.Collect(s.Table(channels).By(did))) {
		p.Channels = append(p.Channels, channel{e.RKey(), e.Text("channelType"), optional(e, "uri"), optional(e, "description")})
	}
	for _, e := range p.cut("plans", slices.Collect(s.Table(plans).By(did))) {
		p.Plans = append(p.Plans, readPlan(e))
	}
	from := dependencies
	if !hasCurrentDependency(s, did) {
		from = legacyDependencies
	}
	written := slices.DeleteFunc(slices.Collect(s.Table(from).By(did)), func(e index.Entry) bool { return writtenDependency(e) == "" })
	for _, e := range p.cut("dependencies", written) {
		p.Dependencies = append(p.Dependencies, dependency{e.Link(dependsOn), writtenDependency(e), strings.TrimSpace(e.Text("label"))})
		p.Legacy = p.Legacy || from == legacyDependencies
	}
}

// cut puts a list's records in the order in which a PDS lists them, and keeps those that fit.
func (p *fundingPage) cut(name string, records []index.Entry) []index.Entry {
	const maxRecords, maxStoredBytes = 1000, 256 << 10
	slices.SortFunc(records, func(a, b index.Entry) int { return index.ByURI(b, a) })
	size := 0
	for i, e := range records {
		size += e.Size()
		if i == maxRecords || i > 0 && size > maxStoredBytes {
			p.Truncated = append(p.Truncated, name)
			return records[:i]
		}
	}
	return records
}

func readPlan(e index.Entry) plan {
	p := plan{
		RKey: e.RKey(), Name: e.Text("name"), Status: optional(e, "status"), Description: optional(e, "description"),
		Currency: optional(e, "currency"), Frequency: optional(e, "frequency"), Channels: slices.Collect(e.Links(planChannel)),
	}
	if amount, err := strconv.ParseInt(e.Text("amount"), 10, 64); err == nil {
		p.Amount = &amount
	}
	return p
}

// optional tells an empty property from an absent one, for which at.fund has defaults.
func optional(e index.Entry, property string) *string {
	if text, present := e.Value(e.Collection().Column(property)); present {
		return new(strings.Clone(text))
	}
	return nil
}

func writtenDependency(e index.Entry) string {
	if e.Is(legacyDependencies) {
		return strings.TrimSpace(e.Text("uri"))
	}
	return strings.TrimSpace(e.Text("subject"))
}

// hasCurrentDependency reports whether an account's legacy dependencies are passed over.
func hasCurrentDependency(s *index.Snapshot, did string) bool {
	for e := range s.Table(dependencies).By(did) {
		if writtenDependency(e) != "" {
			return true
		}
	}
	return false
}

// dependentsOf returns, in order, the accounts that depend on any of some keys.
func dependentsOf(s *index.Snapshot, keys []string) []string {
	authors := func(nsid syntax.NSID) (dids []string) {
		for _, key := range keys {
			dids = slices.AppendSeq(dids, seq.Map(s.Table(nsid).Linking(dependsOn, key), index.Entry.DID))
		}
		slices.Sort(dids)
		return slices.Compact(dids)
	}
	unmigrated := slices.DeleteFunc(authors(legacyDependencies), func(did string) bool { return hasCurrentDependency(s, did) })
	dids := append(authors(dependencies), unmigrated...)
	slices.Sort(dids)
	return dids
}

// pageOf returns the page of some sorted dependents that a request asks for.
func (r *request) pageOf(all []string) (page dependents, next *string) {
	start, found := slices.BinarySearch(all, r.cursor)
	if found {
		start++
	}
	end := min(start+r.limit, len(all))
	page = dependents{Count: len(all), DIDs: all[start:end]}
	if r.viewer != "" {
		page.NetworkCount = new(0)
		for _, did := range r.followed {
			if _, depends := slices.BinarySearch(all, string(did)); depends {
				*page.NetworkCount++
			}
		}
	}
	return page, accountCursor(page.DIDs, end < len(all))
}
