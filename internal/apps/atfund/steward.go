package atfund

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
)

// Each of a steward's lists ends at the first of these.
const (
	maxListed      = 1000
	maxListedBytes = 256 << 10 // of its records as they are stored
)

// A steward is what an account says about its funding. The index holds all of it.
type steward struct {
	Declaration  *declaration `json:"declaration"`
	Contribute   *contribute  `json:"contribute"`
	Channels     []channel    `json:"channels"`
	Plans        []plan       `json:"plans"`
	Dependencies []dependency `json:"dependencies"`
	// Legacy says that an earlier collection gave the link or the dependencies.
	Legacy bool `json:"legacy"`
	// Truncated names the lists that were cut.
	Truncated []string `json:"truncated,omitempty"`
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

// readSteward falls back to each earlier collection where at.fund does.
func readSteward(s *index.Snapshot, did string) (st steward) {
	if e := s.Table(declarations).Self(did); e.Exists() {
		st.Declaration = &declaration{e.Text("entityType"), e.Text("role")}
	}
	link := cmp.Or(s.Table(contributeLinks).Self(did), s.Table(legacyContributeLinks).Self(did))
	if link.Exists() {
		st.Contribute = &contribute{link.Text("url"), link.Text("label")}
		st.Legacy = link.Is(legacyContributeLinks)
	}
	for _, e := range st.listed("channels", slices.Collect(s.Table(channels).By(did))) {
		st.Channels = append(st.Channels, channel{e.RKey(), e.Text("channelType"), optional(e, "uri"), optional(e, "description")})
	}
	for _, e := range st.listed("plans", slices.Collect(s.Table(plans).By(did))) {
		st.Plans = append(st.Plans, readPlan(e))
	}
	for _, e := range st.listed("dependencies", dependenciesOf(s, did)) {
		st.Dependencies = append(st.Dependencies, dependency{e.Link(dependsOn), writtenDependency(e), strings.TrimSpace(e.Text("label"))})
		st.Legacy = st.Legacy || e.Is(legacyDependencies)
	}
	return st
}

// listed puts records in the order in which a PDS lists them, and cuts them to fit.
func (st *steward) listed(name string, records []index.Entry) []index.Entry {
	slices.SortFunc(records, func(a, b index.Entry) int { return index.ByURI(b, a) })
	size := 0
	for i, e := range records {
		size += e.Size()
		if i == maxListed || i > 0 && size > maxListedBytes {
			st.Truncated = append(st.Truncated, name)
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
