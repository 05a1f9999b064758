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
		return c.unlisted(t, v, written, depth)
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
	outer := c.within
	c.within = t
	err := c.object(t, v, depth, true)
	c.within = outer
	return err
}

// byShape writes v as the first member that it fits. Failing that, it blames one
// whose property v has but has wrong, since that is likely the one that was meant.
func (c *cleaner) byShape(members []*Type, v jsontree.Value, depth int) error {
	var nearest *Type
	for _, member := range members {
		err := c.probe(member, v, depth)
		if err == nil {
			return c.member(member, v, depth)
		}
		if nearest == nil && (len(members) == 1 || !errors.Is(err, errMissing)) {
			nearest = member
		}
	}
	if nearest == nil {
		return noMember(members)
	}
	return c.member(nearest, v, depth)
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

// wrap writes member with v as its primary property. Its other required
// properties must have defaults or be strings, which are then empty.
func (c *cleaner) wrap(member *Type, v jsontree.Value, formatted bool) (ok bool) {
	c.open(member, true)
	for _, field := range member.Fields {
		switch t := field.Type; {
		case field.Required && field.Name == member.primary:
			c.key(field.Name)
			ok = t.Kind == String && formatted == (formats[t.Format] != nil) && c.text(t, v) == nil
		case t.defaultJSON != "":
			c.key(field.Name)
			c.write(t.defaultJSON)
		case field.Required && t.Kind == String:
			c.key(field.Name)
			c.quote("")
		case field.Required:
			return false
		}
	}
	c.write("}")
	return ok
}
