package lexicon

import (
	"errors"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/base/jsontree"
)

func (c *cleaner) union(t *Type, v jsontree.Value, depth int) error {
	switch {
	case v.IsString():
		return c.bareString(v, t.listed()...)
	case !v.IsObject():
		return errNotObject
	case c.probing:
		return nil
	}
	written := v.Get(typeKey).Str()
	id := strings.TrimSuffix(written, "#main")
	for _, member := range t.listed() {
		if member.answersTo(id) {
			return c.member(member, v, depth)
		}
	}
	if namesType(id) {
		return c.unlisted(t, written)
	}
	return c.byShape(t.listed(), v, depth)
}

// answersTo also takes what a writer copies from a document: an ID that lacks
// its app's renaming, or a relative "#name".
func (t *Type) answersTo(id string) bool {
	return id == t.ID || id == t.unrenamed || strings.HasPrefix(id, "#") && strings.HasSuffix(t.ID, id)
}

func namesType(id string) bool {
	nsid, name, _ := strings.Cut(id, "#")
	if nsid == "" {
		return name != ""
	}
	_, err := syntax.ParseNSID(nsid)
	return err == nil
}

func (c *cleaner) member(t *Type, v jsontree.Value, depth int) error {
	if err := c.object(t, v, depth, true); err != nil {
		return memberError{t, err}
	}
	return nil
}

// byShape writes v as the first member that it fits. Failing that, it blames one
// whose property v has but has wrong, since that is likely the one that was meant.
func (c *cleaner) byShape(members []*Type, v jsontree.Value, depth int) error {
	var nearest memberError
	for _, member := range members {
		err := c.probe(member, v, depth)
		if err == nil {
			return c.member(member, v, depth)
		}
		if nearest.cause == nil && (len(members) == 1 || !errors.Is(err, errMissing)) {
			nearest = memberError{member, err}
		}
	}
	if nearest.cause == nil {
		return noMember(members)
	}
	return nearest
}

// probe checks that v has the required properties of member. It does not look
// inside further unions: trying theirs for each of ours would take exponential time.
func (c *cleaner) probe(member *Type, v jsontree.Value, depth int) error {
	mark := len(c.out)
	c.probing = true
	err := c.object(member, v, depth, false)
	c.probing, c.out = false, c.out[:mark]
	return err
}

// bareString reads a string as the primary property of a member, as older apps
// wrote them. A member with a format is the better match, so those go first.
func (c *cleaner) bareString(v jsontree.Value, members ...*Type) error {
	mark := len(c.out)
	for _, formatted := range [...]bool{true, false} {
		for _, member := range members {
			wrapped := c.wrap(member, v, formatted)
			if wrapped {
				return nil
			}
			c.out = c.out[:mark]
		}
	}
	return noMember(members)
}

// wrap writes member with v as its primary property and its other required
// properties, which must be strings too, empty.
func (c *cleaner) wrap(member *Type, v jsontree.Value, formatted bool) (ok bool) {
	c.open(member, true)
	for _, field := range member.Fields {
		if !field.Required {
			continue
		}
		if field.Type.Kind != String {
			return false
		}
		c.key(field.Name)
		if field.Name != member.primary {
			c.quote("")
		} else {
			ok = formatted == (formats[field.Type.Format] != nil) && c.text(field.Type, v) == nil
		}
	}
	c.write("}")
	return ok
}
