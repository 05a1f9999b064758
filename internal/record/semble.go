package record

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// SemblePrefix begins Semble's NSIDs in production. Its other environments add a segment.
const SemblePrefix = "network.cosmik"

var errNoParent = errors.New("a note needs a parentCard")

// Semble's cards and collections.
var sembleFamily = map[syntax.NSID]traits{
	SemblePrefix + ".card": {
		kind:   Card,
		search: []string{"content.text", "content.metadata.title", "content.metadata.description"},
		links: func(r *reading) {
			r.link(CardURL, cmp.Or(r.get("content.url").Str, r.get("url").Str))
			if r.get("type").Str == "NOTE" {
				if r.linkAll(OfCard, "parentCard.uri"); r.Link(OfCard) == "" {
					r.Flaw = errNoParent
				}
			}
		},
	},
	SemblePrefix + ".collection": {kind: CardCollection, search: []string{"name", "description"}, links: func(r *reading) {
		r.linkPermits("collaborators")
	}},
	SemblePrefix + ".collectionLink": {kind: CardLink, links: func(r *reading) {
		r.linkAll(InCollection, "collection.uri")
		r.linkAll(OfCard, "card.uri")
	}},
	SemblePrefix + ".collectionLinkRemoval": {kind: LinkRemoval, links: func(r *reading) {
		r.linkAll(Removes, "removedLink.uri")
	}},
}

// IsTarget reports whether a record is of no use without the one that it links by f.
func (f Facet) IsTarget() bool { return f == OfCard || f == InCollection || f == Removes }

// EntityType is Semble's name for its entities, and the NSID for any other record.
func (c *Collection) EntityType() string {
	switch c.Kind {
	case Card:
		return "card"
	case CardCollection:
		return "collection"
	case CardLink:
		return "collection_link"
	}
	return string(c.NSID)
}

func sembleRenamer(prefix string) (func(nsid string) string, error) {
	prefix = strings.TrimSuffix(prefix, ".")
	if _, err := syntax.ParseNSID(prefix + ".card"); err != nil {
		return nil, fmt.Errorf("semble-prefix %q does not begin an NSID, as %s.dev does", prefix, SemblePrefix)
	}
	return func(nsid string) string {
		if name, ok := strings.CutPrefix(nsid, SemblePrefix+"."); ok {
			return prefix + "." + name
		}
		return nsid
	}, nil
}
