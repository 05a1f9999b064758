// Package lexicon turns lexicon documents into types, and checks records against them.
//
// Open and Read parse a folder of documents (folder.go, document.go), and Resolve links folders into a Type for
// each record (load.go). Records in the wild often break their lexicons, and refusing them whole would hide what
// their own apps show. So a record is cleaned (clean.go, values.go): rewritten as JSON that fits its Type exactly, less
// whatever is invalid and can be spared. Whoever reads a cleaned record may trust its shape, as Part and
// Survey do (part.go). Nothing is ever cut short to fit: a value is served whole, or it is left out.
package lexicon

import (
	"slices"
	"strings"
)

// A Kind is the shape of a value.
type Kind uint8

// The kinds of value. References are followed when documents are loaded.
const (
	String Kind = iota + 1
	Integer
	Boolean
	Bytes   // cleaned to its base64 text
	CIDLink // cleaned to the bare CID
	Blob    // cleaned to {ref, mimeType, size}, with the bare CID as ref
	Unknown // any JSON, unchanged; also a missing definition, and a union with a member that is no object
	Array
	Object
	Union // cleaned to one of its members, with that member's ID as the first property, "$type"
)

// A Type describes a value. Types may refer to each other in cycles.
type Type struct {
	Kind Kind
	// ID is "nsid" or "nsid#def" for an object that a document defines by name, or for the definition that an Unknown lacks.
	ID          string
	Description string

	Format string // of a String
	// OnlySelf says of a record's type that its one key is "self".
	OnlySelf bool

	Items   *Type   // of an Array
	Fields  []Field // of an Object, by name
	Members []*Type // of a Union, all objects

	// Allowlist says of an Array that its absence allows everyone, so cleaning never drops it:
	// any other value, even null, becomes an empty list. An item may be a bare string, as in a union.
	Allowlist bool

	constraints
	// defaultJSON is the cleaned value of a property that a record leaves out, if it has one.
	defaultJSON string
	// knownValues has the words that a lexicon suggests for a String.
	knownValues []string

	// open says that a Union allows other types than it lists.
	open bool
	// primary is the property that an Object's document requires first. A bare
	// string in a union stands for it.
	primary string
	// unrenamed is an Object's ID as its first document has it, before an app's renaming.
	unrenamed string
	// forms has what an Unknown that stands for a union may turn out to be: its links, and last a Union of its objects.
	forms []*Type
}

// IsScalar reports whether t is a string, an integer or a boolean.
func (t *Type) IsScalar() bool { return t.Kind == String || t.Kind == Integer || t.Kind == Boolean }

// IsLink reports whether t is an at-uri or a did.
func (t *Type) IsLink() bool { return t.Format == "at-uri" || t.Format == "did" }

// MayPoint reports whether a leaf of type t can point at something. See Leaf.Points.
func (t *Type) MayPoint() bool {
	return t.Kind == Unknown || t.Kind == String && (t.Format == "" || t.IsLink() || t.Format == "uri" || t.Format == "at-identifier")
}

// Within returns some types and all that they contain at any depth, each once and ahead of its own parts.
func Within(types ...*Type) []*Type {
	var found []*Type
	seen := map[*Type]bool{}
	var visit func(*Type)
	visit = func(t *Type) {
		if t == nil || seen[t] {
			return
		}
		seen[t] = true
		found = append(found, t)
		visit(t.Items)
		for _, member := range t.Members {
			visit(member)
		}
		for _, field := range t.Fields {
			visit(field.Type)
		}
	}
	for _, t := range types {
		visit(t)
	}
	return found
}

// A Field is a property of an object.
type Field struct {
	Name        string
	Description string
	Required    bool
	Type        *Type

	lenient  leniency
	fallback *string
}

// Objects returns the members of a union that are objects, even if it is Unknown for the sake of others.
func (t *Type) Objects() []*Type {
	if len(t.forms) > 0 {
		return t.forms[len(t.forms)-1].Members
	}
	return t.Members
}

// At returns the types that the value at a path can have. Arrays and unions give way to their parts.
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
				leaves = append(leaves, Leaf{Path: freeJSON + path, Type: of})
			}
		}
	}
	return leaves
}
