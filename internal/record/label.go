package record

import (
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/tidwall/gjson"
)

// Takedown is the value of a label that hides its record or account.
const Takedown = "!takedown"

// MaxLabelValue is the protocol's limit, in bytes.
const MaxLabelValue = 128

// A Label is a labeler's newest statement about one value on one subject.
type Label struct {
	Src syntax.DID `json:"src"`
	URI string     `json:"uri"` // a record, or a bare DID for an account
	Val string     `json:"val"`
	CID string     `json:"cid,omitzero"`
	Neg bool       `json:"neg,omitzero"`
	CTS string     `json:"cts"`          // as the labeler wrote it
	At  int64      `json:"at"`           // CTS, parsed
	Exp int64      `json:"exp,omitzero"` // zero for never
	// Enforced says that this Takedown hides its subject. Only the planner sets it.
	Enforced bool `json:"enforced,omitzero"`
}

// Key implements Row. Neither a DID nor a URI can hold a space.
func (l Label) Key() Key { return Key{Labels, string(l.Src) + " " + l.URI + " " + l.Val} }

// OnAccount reports whether the subject is an account, and not a record.
func (l Label) OnAccount() bool { return !strings.HasPrefix(l.URI, scheme) }

// InForce reports whether l is neither a negation nor expired at a time.
func (l Label) InForce(now int64) bool { return !l.Neg && (l.Exp == 0 || l.Exp > now) }

// Covers reports whether l applies to a version of its record. Praise for one version says nothing of
// the next. But a value that begins with "!" is an order, which no author may shake off by an edit.
func (l Label) Covers(version syntax.CID) bool {
	return l.CID == "" || l.CID == string(version) || l.OnAccount() || strings.HasPrefix(l.Val, "!")
}

// Hides reports whether l should be Enforced at a time, by a store's metadata.
func (l Label) Hides(now int64, meta func(MetaKey) int64) bool {
	return l.Val == Takedown && l.InForce(now) && meta(Named(l.Src)) != 0
}

// Supersedes reports whether l replaces old. A negation wins a tie, then the label that lasts
// longer, and then the lower CID, so that every order of arrival ends alike.
func (l Label) Supersedes(old Label) bool {
	switch {
	case l.At != old.At:
		return l.At > old.At
	case l.Neg != old.Neg:
		return l.Neg
	case l.Exp != old.Exp:
		return l.Exp == 0 || old.Exp != 0 && l.Exp > old.Exp
	}
	return l.CID < old.CID
}

// readSelfLabels links the labels that an author gave the record. It reads the body as it came,
// since a warning should count whether or not the lexicon declares it.
func (r *Reading) readSelfLabels() {
	for _, value := range gjson.Get(r.written.Get("labels").Raw, "values.#.val").Array() {
		r.Add(SelfLabel, value.Str)
	}
}
