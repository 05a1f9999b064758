package lexicon

import (
	"errors"
	"strings"

	"endorsed/internal/base/jsontree"
)

var errNoMember = errors.New("fits no member of its union")

func (c *cleaner) union(t *Type, v jsontree.Value, depth int) error {
	switch {
	case v.IsString():
		return c.bareString(v, t.Members...)
	case !v.IsObject():
		return errNotObject
	case c.probing:
		return nil
	}
	id := strings.TrimSuffix(v.Get(typeKey).Str(), "#main")
	for _, member := range t.Members {
		if member.ID == id {
			return c.object(member, v, depth, true)
		}
	}
	for _, member := range t.Members {
		if c.fits(member, v, depth) {
			return c.object(member, v, depth, true)
		}
	}
	return errNoMember
}

// fits reports whether v has the required properties of member. It does not look
// inside further unions: trying theirs for each of ours would take exponential time.
func (c *cleaner) fits(member *Type, v jsontree.Value, depth int) bool {
	mark := len(c.out)
	c.probing = true
	err := c.object(member, v, depth, false)
	c.probing, c.out = false, c.out[:mark]
	return err == nil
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
	return errNoMember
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
