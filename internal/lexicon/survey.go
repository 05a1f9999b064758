package lexicon

import (
	"encoding/binary"
	"slices"
	"strings"

	"endorsed/internal/base/jsontree"
)

// A Leaf is a string, an integer or a boolean, anywhere in a record.
type Leaf struct {
	// Path has the names of the properties that lead to it, joined by dots. Arrays and unions add nothing.
	Path string
	// Type is Unknown for a string that the lexicon does not describe.
	Type *Type
	// Text is a string's value, or else JSON.
	Text string
}

// Survey visits the leaves of a cleaned record of type t, in order, and appends its outline to out.
func (t *Type) Survey(out []byte, clean jsontree.Value, visit func(Leaf)) []byte {
	s := surveyor{out, visit}
	s.object(t, clean, "")
	return s.out
}

type surveyor struct {
	out   []byte
	visit func(Leaf)
}

func (s *surveyor) object(t *Type, v jsontree.Value, path string) {
	next := 0 // cleaning has put the properties in the order of the fields
	for name, value := range v.All {
		if name == typeKey {
			continue
		}
		for t.Fields[next].Name != name {
			next++
		}
		step := strings.ReplaceAll(name, ".", "\x00") // or one property would pass for two
		switch field := t.Fields[next].Type; {
		case path != "":
			s.part(next, field, value, path+"."+step)
		case field.IsScalar(): // the index has it as a column
			s.visit(leafOf(field, value, step))
		default:
			s.part(next, field, value, step)
		}
	}
}

func leafOf(t *Type, v jsontree.Value, path string) Leaf {
	if v.IsString() {
		return Leaf{path, t, v.Str()}
	}
	return Leaf{path, t, v.Raw}
}

// part writes a value's number and size, and then the value.
func (s *surveyor) part(number int, t *Type, v jsontree.Value, path string) {
	s.out = append(binary.AppendUvarint(s.out, uint64(number)), 0)
	start := len(s.out)
	s.value(t, v, path)
	var room [binary.MaxVarintLen32]byte
	size := binary.AppendUvarint(room[:0], uint64(len(s.out)-start))
	s.out = slices.Replace(s.out, start-1, start, size...)
}

func (s *surveyor) value(t *Type, v jsontree.Value, path string) {
	switch t.Kind {
	case String, Integer, Boolean:
		leaf := leafOf(t, v, path)
		s.visit(leaf)
		s.out, _ = t.AppendDigest(s.out, leaf.Text)
	case Array:
		for _, item := range v.All {
			s.part(0, t.Items, item, path)
		}
	case Object:
		s.object(t, v, path)
	case Union:
		id := v.Get(typeKey).Str()
		number := slices.IndexFunc(t.Members, func(member *Type) bool { return member.ID == id })
		s.part(number, t.Members[number], v, path)
	case Unknown:
		s.unknown(t, v, path)
	}
}

// unknown reads a value as the first of its forms that it fits, or else as loose text.
func (s *surveyor) unknown(t *Type, v jsontree.Value, path string) {
	for _, form := range t.forms {
		clean, err := form.Clean(v.Raw)
		if err != nil {
			continue
		}
		cleaned, _ := new(jsontree.Scanner).Scan(clean)
		if form.Kind == Union {
			s.value(form, cleaned, path)
		} else {
			s.visit(leafOf(form, cleaned, path))
		}
		return
	}
	s.loose(t, v, path)
}

// loose visits the strings of any JSON, less those that the data model gives a meaning.
func (s *surveyor) loose(t *Type, v jsontree.Value, path string) {
	if v.IsString() {
		s.visit(leafOf(t, v, path))
		return
	}
	for name, part := range v.All {
		if !strings.HasPrefix(name, "$") && name != "mimeType" {
			s.loose(t, part, path)
		}
	}
}

// IsLink reports whether l is an at-uri or a did. A strongRef counts through its uri.
// A bare string in a union leaves its member's other properties empty, and those are no links.
func (l Leaf) IsLink() bool { return l.Type.isLink() && l.Text != "" }

// Points reports whether l is a link, or another URI that the lexicon declares.
func (l Leaf) Points() bool { return l.IsLink() || l.Type.points() && IsURI(l.Text) }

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
