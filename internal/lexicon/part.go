package lexicon

import (
	"slices"
	"strconv"
	"strings"

	"endorsed/internal/base/jsontree"
	"endorsed/normalize"
)

// A Part is a cleaned value within a record, with its type. The zero Part is an absent value.
type Part struct {
	Type *Type
	jsontree.Value
}

// Exists reports whether there is a value.
func (p Part) Exists() bool { return p.Raw != "" }

// resolved gives a union's value the type of its member, and an Unknown the first of its forms that it fits.
func (p Part) resolved() Part {
	for _, form := range p.Type.forms {
		if clean, err := form.Clean(p.Raw); err == nil {
			p.Type = form
			p.Value, _ = new(jsontree.Scanner).Scan(clean)
			break
		}
	}
	if p.Type.Kind == Union {
		id := p.Value.Get(typeKey).Str()
		p.Type = p.Type.Members[slices.IndexFunc(p.Type.Members, func(member *Type) bool { return member.ID == id })]
	}
	return p
}

// Get returns a property of an object, or of a union's member.
func (p Part) Get(name string) Part {
	if !p.Exists() {
		return Part{}
	}
	object := p.resolved()
	for _, field := range object.Type.Fields {
		if field.Name == name {
			return Part{field.Type, object.Value.Get(name)}
		}
	}
	return Part{}
}

// Items yields the items of an array.
func (p Part) Items(yield func(Part) bool) {
	if !p.Exists() || p.Type.Kind != Array {
		return
	}
	for _, item := range p.All {
		if !yield(Part{p.Type.Items, item}) {
			return
		}
	}
}

// Text is a string's value, or else JSON.
func (p Part) Text() string {
	if p.IsString() {
		return p.Str()
	}
	return p.Raw
}

// Canonical spells alike the texts that are one value of a scalar type, such as
// an instant in two zones. It reports false for text that is no such value.
func (t *Type) Canonical(text string) (string, bool) {
	switch {
	case t.Kind == Integer:
		number, err := strconv.ParseInt(text, 10, 64)
		return strconv.FormatInt(number, 10), err == nil
	case t.Format == "datetime":
		at, ok := normalize.Time(text)
		return strconv.FormatInt(at, 10), ok
	}
	return text, true
}

// Objects returns the members of a union that are objects, even if it is Unknown for the sake of others.
func (t *Type) Objects() []*Type {
	if len(t.forms) > 0 {
		return t.forms[len(t.forms)-1].Members
	}
	return t.Members
}

// At returns the types that the value at a Leaf's path can have. Arrays and unions give way to what they hold.
func (t *Type) At(path string) []*Type {
	types := []*Type{t}
	for name := range strings.SplitSeq(path, ".") {
		var next []*Type
		for _, object := range types {
			for i := range object.Fields {
				if object.Fields[i].Name == name {
					next = object.Fields[i].Type.unwrap(next)
				}
			}
		}
		if next == nil {
			return nil
		}
		types = next
	}
	return types
}

func (t *Type) unwrap(types []*Type) []*Type {
	switch {
	case t.Kind == Array:
		return t.Items.unwrap(types)
	case t.Members != nil || t.forms != nil:
		for _, member := range slices.Concat(t.Members, t.forms) {
			types = member.unwrap(types)
		}
	case !slices.Contains(types, t):
		types = append(types, t)
	}
	return types
}

// PointsAt reports whether a leaf at a path can point at something.
func (t *Type) PointsAt(path string) bool { return slices.ContainsFunc(t.At(path), (*Type).points) }
