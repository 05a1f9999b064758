package lexicon

import (
	"slices"
	"strings"

	"endorsed/internal/base/jsontree"
)

// A Part is a cleaned value within a record, with its type. The zero Part is an absent value.
type Part struct {
	Type  *Type
	Value jsontree.Value
}

// Exists reports whether there is a value.
func (p Part) Exists() bool { return p.Value.Raw != "" }

// resolved gives a union's value the type of its member, and an Unknown the first of its forms that it fits.
func (p Part) resolved() Part {
	for _, form := range p.Type.forms {
		if clean, err := form.Clean(p.Value.Raw); err == nil {
			p.Type = form
			p.Value = new(jsontree.Scanner).Scan(clean)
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
	for _, item := range p.Value.All {
		if !yield(Part{p.Type.Items, item}) {
			return
		}
	}
}

// Text is a string's value, or else JSON.
func (p Part) Text() string {
	if p.Value.IsString() {
		return p.Value.Str()
	}
	return p.Value.Raw
}

// A Leaf is a string, an integer or a boolean, anywhere in a record.
type Leaf struct {
	// Path has the names of the properties that lead to it, joined by dots. Arrays and unions add nothing.
	// It begins with freeJSON within a value that the lexicon does not describe.
	Path string
	// Type is Unknown for a string that the lexicon does not describe.
	Type *Type
	// Text is a string's value, or else JSON.
	Text string
}

// Survey visits the leaves of a cleaned record of type t, in order. The index is built from a record's
// leaves, and a query that scans reads the same ones, so the two agree on what is at a path.
func (t *Type) Survey(clean jsontree.Value, visit func(Leaf)) {
	surveyor(visit).object(Part{t, clean}, "")
}

// Survey visits the leaves of a top-level property's cleaned value, in order.
func (f Field) Survey(clean jsontree.Value, visit func(Leaf)) {
	Part{f.Type, clean}.Survey(pathStep(f.Name), visit)
}

// Survey visits the leaves of the value at a path, in order.
func (p Part) Survey(path string, visit func(Leaf)) {
	if p.Exists() {
		surveyor(visit).value(p, path)
	}
}

// freeJSON begins the path of a leaf that the lexicon does not describe. It is in no property's name, and so keeps
// what a writer has put in free JSON from passing for a declared value.
const freeJSON = "\x01"

// MaxPath bounds a path in bytes, and so the walk through a lexicon that refers to itself.
const MaxPath = 256

// pathStep keeps one property from passing for two.
func pathStep(name string) string { return strings.ReplaceAll(name, ".", "\x00") }

type surveyor func(Leaf)

func (visit surveyor) object(p Part, path string) {
	next := 0 // cleaning has put the properties in the order of the fields
	for name, value := range p.Value.All {
		if name == typeKey {
			continue
		}
		for p.Type.Fields[next].Name != name {
			next++
		}
		step := pathStep(name)
		if path != "" {
			step = path + "." + step
		}
		visit.value(Part{p.Type.Fields[next].Type, value}, step)
	}
}

func (visit surveyor) value(p Part, path string) {
	switch p := p.resolved(); p.Type.Kind {
	case String, Integer, Boolean:
		visit(Leaf{path, p.Type, p.Text()})
	case Array:
		of := p.Type.Items
		for _, item := range p.Value.All {
			if part := (Part{of, item}); of.IsScalar() { // as most are, and this is much quicker
				visit(Leaf{path, of, part.Text()})
			} else {
				visit.value(part, path)
			}
		}
	case Object:
		visit.object(p, path)
	case Unknown:
		visit.loose(p, freeJSON+path)
	}
}

// loose visits the strings of any JSON, less those that the data model gives a meaning.
func (visit surveyor) loose(p Part, path string) {
	if p.Value.IsString() {
		visit(Leaf{path, p.Type, p.Value.Str()})
		return
	}
	for name, value := range p.Value.All {
		switch part := (Part{p.Type, value}); {
		case strings.HasPrefix(name, "$") || name == "mimeType":
		case p.Value.IsArray():
			visit.loose(part, path)
		case path == freeJSON || len(path)+len(name) > MaxPath: // nobody can ask for it by its path
			visit.loose(part, freeJSON)
		default:
			visit.loose(part, path+"."+pathStep(name))
		}
	}
}

// IsLink reports whether l is an at-uri or a did. A strongRef counts through its uri.
// A bare string in a union leaves its member's other properties empty, and those are no links.
func (l Leaf) IsLink() bool { return l.Type.IsLink() && l.Text != "" }

// Points reports whether l is a link or another URI. Many lexicons declare no format, so any string that is just a URI counts.
func (l Leaf) Points() bool { return l.IsLink() || l.Type.MayPoint() && IsURI(l.Text) }

// IsProse reports whether l is free text, and no ID, URI, time or word of its lexicon, whatever the lexicon calls it.
func (l Leaf) IsProse() bool {
	const cidBytes = 59
	switch text := l.Text; {
	case l.Type.Format != "" || l.Type.Kind == Integer || l.Type.Kind == Boolean || l.isVocabulary():
		return false
	case strings.HasPrefix(text, "did:") || strings.Contains(text, "://"):
		return !IsURI(text)
	case len(text) == cidBytes && strings.HasPrefix(text, "baf"):
		return !isPlain(text)
	default:
		return !strings.Contains(text, ":") || !isDatetime(text)
	}
}

// isVocabulary reports whether l is a choice from an enum, a known value, or the name of any token.
func (l Leaf) isVocabulary() bool {
	if l.Type.Enum != nil || slices.Contains(l.Type.knownValues, l.Text) {
		return true
	}
	nsid, name, found := strings.Cut(l.Text, "#")
	if !found || name == "" || strings.ContainsFunc(name, isSpaceOrControl) {
		return false
	}
	if nsid == "" { // a hashtag, unless it is short for a known value
		return slices.ContainsFunc(l.Type.knownValues, func(known string) bool { return strings.HasSuffix(known, l.Text) })
	}
	return !strings.Contains(nsid, " ") && isCollection(nsid)
}
