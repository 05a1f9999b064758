package lexicon

import (
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"endorsed/normalize"
)

// An Outline is a value without its text: which properties, items and members it
// has, and a digest of each scalar. The zero Outline is an absent value.
//
// An object, an array or a union is a run of parts. Each is the number of its field
// or member, a size, and its own outline. A record's leaves out its top-level scalars.
type Outline struct {
	Type *Type
	Data string
}

// Exists reports whether there is a value.
func (o Outline) Exists() bool { return o.Type != nil }

func (o Outline) parts(yield func(number int, data string) bool) {
	for rest := o.Data; rest != ""; {
		number := takeNumber(&rest)
		size := min(takeNumber(&rest), len(rest))
		if !yield(number, rest[:size]) {
			return
		}
		rest = rest[size:]
	}
}

func takeNumber(rest *string) int {
	number, width := binary.Uvarint([]byte((*rest)[:min(len(*rest), binary.MaxVarintLen32)]))
	if width <= 0 {
		width = len(*rest)
	}
	*rest = (*rest)[width:]
	return int(number)
}

// Member returns the object that a union holds. Any other value is its own member.
func (o Outline) Member() Outline {
	if !o.Exists() || o.Type.Objects() == nil {
		return o
	}
	for number, data := range o.parts {
		return Outline{o.Type.Objects()[number], data}
	}
	return Outline{}
}

// Get returns a property of an object, or of a union's member.
func (o Outline) Get(name string) Outline {
	object := o.Member()
	if !object.Exists() || object.Type.Kind != Object {
		return Outline{}
	}
	for number, data := range object.parts {
		if field := &object.Type.Fields[number]; field.Name == name {
			return Outline{field.Type, data}
		}
	}
	return Outline{}
}

// Items yields the items of an array.
func (o Outline) Items(yield func(Outline) bool) {
	if !o.Exists() || o.Type.Kind != Array {
		return
	}
	for _, data := range o.parts {
		if !yield(Outline{o.Type.Items, data}) {
			return
		}
	}
}

// AppendDigest appends what an outline has for a scalar of type t: a few bytes
// as they are, and more as a hash. It reports false for text that is no such value.
func (t *Type) AppendDigest(out []byte, text string) ([]byte, bool) {
	const hashBytes = 8
	switch {
	case t.Kind == Integer:
		number, err := strconv.ParseInt(text, 10, 64)
		return binary.AppendVarint(out, number), err == nil
	case t.Format == "datetime":
		at, ok := normalize.Time(text)
		return binary.AppendVarint(out, at), ok
	case len(text) < hashBytes:
		return append(out, text...), true
	}
	return binary.LittleEndian.AppendUint64(out, xxhash.Sum64String(text)), true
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
