package index

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// An Absence says why no live entity stands behind a URI.
type Absence string

// The absences of any collection. Rules.Absence may add others.
const (
	NeverSeen Absence = "never_seen" // or deleted so long ago that its tombstone is gone
	Deleted   Absence = "deleted"
	Cascade   Absence = "cascade" // a record that it needs is gone
	Inactive  Absence = "inactive"
	Invalid   Absence = "invalid"
	Delayed   Absence = "delayed"    // its author is busy, and it will be stored with a later commit
	OverLimit Absence = "over_limit" // its author is past a limit, which has kept some records out
)

var limitDetails = map[record.Limit]string{
	record.OverSize:      "its author's records have reached --author-max-records or --author-max-bytes",
	record.OverAllowance: "its author has used the month's --author-max-commands, or the traffic that goes with them",
}

const detailMark = ": "

// InvalidBecause is how Rules.Absence says Invalid, with the Resolution's Detail.
func InvalidBecause(detail string) Absence { return Invalid + detailMark + Absence(detail) }

// A Resolution is what stands behind a URI.
type Resolution struct {
	URI  string `json:"uri"`
	Type string `json:"type"`
	// CID is that of the version held, served or not; nil if there is none.
	CID     *syntax.CID `json:"cid"`
	Deleted bool        `json:"deleted"`
	Reason  Absence     `json:"reason,omitempty"`
	// Detail names each invalid property and the rule that it breaks, even if the record is served.
	Detail string `json:"detail,omitempty"`
	// Duplicate says that the CID asked about is the one held.
	Duplicate bool `json:"duplicate"`
	// Ends has the target of each of Rules.Ends, by its name, while CID is set.
	Ends map[string]string `json:"-"`
}

// Resolve fails only for a malformed URI or a collection that is not indexed. cid may be empty.
func (s *Snapshot) Resolve(uri, cid string) (Resolution, error) {
	ref, err := record.ParseRef(uri)
	if err != nil {
		return Resolution{}, fmt.Errorf("uri %.200q: %w", uri, err)
	}
	t := s.Table(ref.Collection())
	if t == noTable {
		return Resolution{}, fmt.Errorf("collection %s is not indexed", ref.Collection())
	}
	r := Resolution{URI: uri, Type: cmp.Or(t.rules.Type, string(t.collection.NSID)), Deleted: true, Reason: NeverSeen}
	e, author := t.find(uri), s.actor(string(ref.DID()))
	switch over := author.standing().Over; {
	case !e.Live() && author.Visible() && s.index.Delayed != nil && s.index.Delayed(uri):
		r.Reason = Delayed
	case e.Exists() && (over == "" || !e.Live() || e.Size() > 0):
		e.describe(&r, cid)
	case author.standing().Status == record.Deleted:
		r.Reason = Deleted
	case author.Exists() && slices.Contains(author.actor().Cascaded, ref.CascadeHash()):
		r.Reason = Cascade
	case over != "":
		r.Reason, r.Detail = OverLimit, limitDetails[over]
	}
	return r, nil
}

func (e Entry) describe(r *Resolution, cid string) {
	t := e.table
	reason, detail, _ := strings.Cut(string(e.absence()), detailMark)
	r.Reason, r.Deleted = Absence(reason), reason != ""
	if version := e.CID(); version != "" && !e.hidden() {
		r.CID, r.Duplicate = &version, string(version) == cid
		r.Detail = record.JoinViolations(detail, strings.Clone(t.collection.Violations(e.row().values())))
		if t.rules.Ends != nil {
			r.Ends = map[string]string{}
		}
		for _, end := range t.rules.Ends {
			r.Ends[end.Name] = e.Link(end.Path)
		}
	}
}

// absence is "" for an entry that is served.
func (e Entry) absence() Absence {
	switch {
	case e.deleted():
		return Deleted
	case e.hidden():
		return Inactive
	case !e.conforms():
		return InvalidBecause(e.flaw())
	case e.table.rules.Absence != nil:
		return e.table.rules.Absence(e)
	}
	return ""
}
