package lexicon

import (
	"fmt"
	"slices"
	"strings"

	"endorsed/internal/base/jsontree"
)

const unlistedKey = "unlistedType"

// unlistedMember is the last member of every open union that is a required property. It stands
// for a value whose $type the union does not list, which could not be left out without
// hiding the record. Its ID is no NSID, so no document can define it or refer to it.
var unlistedMember = &Type{
	Kind: Object, ID: "unlisted.member",
	Description: "A value of a type that its union does not list.",
	Fields: []Field{{
		Name: unlistedKey, Description: "The value's $type, as written.", Required: true,
		Type: &Type{Kind: String, Format: "nsid"}, // and so no free text
	}},
}

// withUnlisted copies a union, since an optional property may share its definition.
func (t *Type) withUnlisted() *Type {
	wider := *t
	wider.Members = append(slices.Clip(t.Members), unlistedMember)
	return &wider
}

// listed returns the members of a union that a record may name or fit.
func (t *Type) listed() []*Type {
	if last := len(t.Members) - 1; last >= 0 && t.Members[last] == unlistedMember {
		return t.Members[:last]
	}
	return t.Members
}

// Unlisted is a value whose $type its open union does not list. Cleaning leaves it out, but its words can be searched for.
type Unlisted struct {
	// Path is the union's, as for a Leaf.
	Path string
	json string
}

// Survey visits the strings in u.
func (u Unlisted) Survey(visit func(Leaf)) {
	value, _ := new(jsontree.Scanner).Scan(u.json)
	surveyor(visit).loose(Part{anyJSON, value}, looseMark)
}

func (c *cleaner) unlisted(union *Type, v jsontree.Value, id string, depth int) error {
	mark := len(c.out)
	if union.open && !c.report.closed && c.unknown(v.Result(), depth) == nil {
		c.passed = append(c.passed, Unlisted{strings.TrimPrefix(string(c.path), "."), string(c.out[mark:])})
	}
	c.out = c.out[:mark]
	if !slices.Contains(union.Members, unlistedMember) {
		return brokenRule(func() string {
			return fmt.Sprintf("has the unlisted $type %q, and its union takes only %s", clip(id, maxQuote), joinIDs(union.Members))
		})
	}
	c.open(unlistedMember, true)
	c.key(unlistedKey)
	c.quote(id)
	c.write("}")
	return nil
}

// unlessFailed keeps what has been passed over from some point on, unless the value around it is to be left out for err.
func (c *cleaner) unlessFailed(from int, err error) error {
	if err != nil {
		c.passed = c.passed[:from]
	}
	return err
}
