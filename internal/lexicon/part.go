package lexicon

import (
	"slices"
	"strings"

	"endorsed/internal/base/jsontree"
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

// Objects returns the members of a union that are objects, even if it is Unknown for the sake of others.
func (t *Type) Objects() []*Type {
	if len(t.forms) > 0 {
		return t.forms[len(t.forms)-1].Members
	}
	return t.Members
}

// At returns the types that the value at a path can have. Arrays and unions give way to what they hold.
// Where the lexicon allows any JSON, Unknown is the last of them.
func (t *Type) At(path string) []*Type {
	types, _ := t.walk(path)
	return types
}

// ThroughArray reports whether a path leads through an array, or to one.
func (t *Type) ThroughArray(path string) bool {
	_, array := t.walk(path)
	return array
}

func (t *Type) walk(path string) (types []*Type, array bool) {
	types, loose := []*Type{t}, false
	for name := range strings.SplitSeq(path, ".") {
		var next []*Type
		for _, object := range types {
			for i := range object.Fields {
				if field := &object.Fields[i]; field.Name == name {
					next, array = field.Type.unwrap(next), array || field.Type.Kind == Array
				}
			}
		}
		found := len(next)
		types = slices.DeleteFunc(next, func(t *Type) bool { return t.Kind == Unknown })
		loose = loose || len(types) < found
		if len(types) == 0 {
			break
		}
	}
	if loose {
		types = append(types, anyJSON)
	}
	return types, array
}

var anyJSON = &Type{Kind: Unknown}

func (t *Type) unwrap(types []*Type) []*Type {
	if t.Kind == Array {
		return t.Items.unwrap(types)
	}
	for _, member := range slices.Concat(t.Members, t.forms) {
		types = member.unwrap(types)
	}
	if t.Kind == Union || slices.Contains(types, t) {
		return types
	}
	return append(types, t)
}

// Leaves returns, without a Text, each leaf that a record of type t may have at a path as a client writes it.
// The path of an object stands for that of its uri, as in a strongRef, or for that of its did if it declares no uri.
func (t *Type) Leaves(written string) (leaves []Leaf) {
	paths := []string{written, written + ".uri"}
	if slices.ContainsFunc(t.At(written), func(of *Type) bool { return len(of.At("uri")) == 0 }) {
		paths = append(paths, written+".did")
	}
	for _, path := range paths {
		for _, of := range t.At(path) {
			if of.IsScalar() {
				leaves = append(leaves, Leaf{Path: path, Type: of})
			} else if of.Kind == Unknown {
				leaves = append(leaves, Leaf{Path: looseMark + path, Type: of})
			}
		}
	}
	return leaves
}
