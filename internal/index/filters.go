package index

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/bits-and-blooms/bitset"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
	"endorsed/normalize"
)

// A Filter is a promoted filter: one that reaches into a record's nested values
// or into other records. It shadows a scalar of the same name.
type Filter struct {
	Name, Description string
	Type              FilterType
	// Argument says that it is also an argument of the connection, meaning Equal.
	Argument bool

	// One of these is set: lookup finds the matches, join reads a value to compare.
	lookup func(x *Index, t *table, values []string) *bitset.BitSet
	join   func(x *Index, e *Entry) (text string, present bool)
}

// A FilterType says which values and operators a filter takes.
type FilterType uint8

// The types of filter.
const (
	ByDID     FilterType = iota // Equal and In; anything but a DID is an error
	ByKey                       // Equal and In
	BySubject                   // Equal and In; values are normalised
	ByText                      // every operator of a string
	ByBoolean                   // Equal and IsNull
)

// Filters returns the promoted filters of a collection.
func Filters(c *record.Collection) []Filter { return promoted[c.Kind] }

func byFacet(name string, of FilterType, facet record.Facet, description string) Filter {
	return Filter{Name: name, Type: of, Description: description, lookup: func(_ *Index, t *table, values []string) *bitset.BitSet {
		return t.linking(facet, values)
	}}
}

var (
	bySubjectDID = byFacet("subject", ByDID, record.Subject, "The account that it is about, or whose record it is about.")
	bySubjectURI = byFacet("subjectUri", ByKey, record.About, "A record that it is about.")
)

var promoted = map[record.Kind][]Filter{
	record.Endorsement: {byFacet("endorsedSubject", BySubject, record.Endorses, "The endorsed subject, in any spelling.")},
	record.Activity: {
		{Name: "contributor", Type: ByDID, lookup: (*Index).contributedTo, Description: "One of at most 200 contributors."},
	},
	record.Project:           {byFacet("itemUri", ByKey, record.Item, "One of its items.")},
	record.Attachment:        {bySubjectURI},
	record.Evaluation:        {bySubjectURI},
	record.Measurement:       {bySubjectURI},
	record.Follow:            {bySubjectDID},
	record.LegacyEndorsement: {bySubjectDID},
	record.Award: {
		bySubjectDID,
		{Name: "badgeType", Type: ByText, join: (*Index).badgeType, Description: "The type of its badge's definition."},
	},
	record.CertifiedProfile: {
		{Name: "isOrganization", Type: ByBoolean, Argument: true, join: (*Index).isOrganization, Description: "Whether the account has an organization record."},
	},
	record.Receipt: {
		byFacet("for", ByKey, record.About, "The record that the payment is for."),
		{Name: "confirmedBy", Type: ByDID, Argument: true, lookup: (*Index).confirmedBy, Description: "A third party who attests the payment."},
	},
	record.Card: {
		byFacet("cardUrl", ByKey, record.CardURL, "The URL that the card saves or annotates."),
		{Name: "collectionUri", Type: ByKey, lookup: across(record.InCollection, record.OfCard), Description: "A collection that it is linked into."},
	},
	record.CardCollection: {
		{Name: "cardUri", Type: ByKey, lookup: across(record.OfCard, record.InCollection), Description: "A card that is linked into it."},
	},
	record.CardLink: {
		byFacet("cardUri", ByKey, record.OfCard, "The linked card."),
		byFacet("collectionUri", ByKey, record.InCollection, "The collection that it links into."),
	},
}

// check returns values as the index keys them, each once.
func (f Filter) check(values []string) ([]string, error) {
	keys := make([]string, len(values))
	for i, value := range values {
		var err error
		switch keys[i] = value; f.Type {
		case ByDID:
			_, err = syntax.ParseDID(value)
		case BySubject:
			keys[i], err = normalize.Subject(value)
		}
		if err != nil {
			return nil, fmt.Errorf("%s %.100q: %w", f.Name, value, err)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys), nil
}

// contributedTo finds activities that name a DID, or a contributor record that does.
func (x *Index) contributedTo(activities *table, dids []string) *bitset.BitSet {
	bits := activities.linking(record.Contributor, dids)
	for _, did := range dids {
		for info := range x.ofKind[record.ContributorInfo].showing(record.Contributor, did) {
			activities.links[record.ContributorRef].slots(info.URI()).addTo(bits)
		}
	}
	return bits
}

func (x *Index) isOrganization(profile *Entry) (string, bool) {
	return strconv.FormatBool(profile.author.organization != nil), true
}
