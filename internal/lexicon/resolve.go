package lexicon

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// A source is a document with the renaming that applies to the NSIDs in it.
type source struct {
	document
	rename func(nsid string) string
	// unrenamed is the ID of the first document that had its NSID, as that was written.
	unrenamed string
}

func (s source) nsid() string { return s.absolute("#main") }

func (s source) isRecord() bool { return s.Defs["main"] != nil && s.Defs["main"].Type == "record" }

// absolute turns a reference made in s into the ID of its target.
func (s source) absolute(ref string) string {
	nsid, def, _ := strings.Cut(strings.TrimPrefix(ref, "lex:"), "#")
	nsid = cmp.Or(nsid, s.ID)
	if s.rename != nil {
		nsid = s.rename(nsid)
	}
	if def == "" || def == "main" {
		return nsid
	}
	return nsid + "#" + def
}

// A linker follows references. It fills in an object's fields only after naming
// the object, so every cycle in the result passes through an object.
type linker struct {
	sources  map[string]source
	named    map[string]*Type
	unfilled []func()
}

// link returns the record types of sources, sorted by NSID.
func link(sources map[string]source) []*Type {
	l := linker{sources: sources, named: map[string]*Type{}}
	var records []*Type
	for _, nsid := range slices.Sorted(maps.Keys(sources)) {
		if sources[nsid].isRecord() {
			records = append(records, l.resolve(nsid))
		}
	}
	for len(l.unfilled) > 0 {
		fill := l.unfilled[0]
		l.unfilled = l.unfilled[1:]
		fill() // may add more
	}
	return records
}

func (l *linker) resolve(id string) *Type {
	if known := l.named[id]; known != nil {
		return known
	}
	nsid, name, _ := strings.Cut(id, "#")
	src := l.sources[nsid]
	s := src.Defs[cmp.Or(name, "main")]
	if s == nil {
		l.named[id] = &Type{Kind: Unknown, ID: id}
	} else {
		l.named[id] = &Type{Kind: Unknown} // what an array or alias of itself will find
		l.named[id] = l.build(src, s, id)
	}
	return l.named[id]
}

var scalarKinds = map[string]Kind{"string": String, "integer": Integer, "boolean": Boolean, "bytes": Bytes, "cid-link": CIDLink, "blob": Blob}

// build makes the type of s, which is the definition id or, if that is empty, inline.
func (l *linker) build(src source, s *schema, id string) *Type {
	t := &Type{Description: s.Description, constraints: s.constraints}
	switch s.Type {
	case "ref":
		return l.resolve(src.absolute(s.Ref))
	case "record":
		t = l.build(src, s.Record, id)
		t.Description, t.OnlySelf = cmp.Or(s.Description, t.Description), s.Key == "literal:self"
	case "object":
		t.Kind, t.ID = Object, id
		if id != "" {
			t.unrenamed = src.unrenamed + strings.TrimPrefix(id, src.nsid())
		}
		l.unfilled = append(l.unfilled, func() { l.fill(t, src, s) })
	case "array":
		t.Kind, t.Items, t.Allowlist = Array, l.build(src, s.Items, ""), s.Allowlist
	case "union":
		l.union(t, src, s.Refs)
		t.open = t.Kind == Union && !s.Closed
	case "token":
		t.Kind, t.knownValues = String, []string{id}
	default:
		t.Kind, t.Format, t.knownValues = cmp.Or(scalarKinds[s.Type], Unknown), s.Format, s.KnownValues
		t.defaultJSON, _ = t.Clean(s.Default) // one that breaks its own type is none
	}
	return t
}

// union makes t a Union if all of its members are objects, and otherwise an Unknown.
func (l *linker) union(t *Type, src source, refs []string) {
	var objects []*Type
	mixed := false
	for _, ref := range refs {
		member := l.resolve(src.absolute(ref))
		mixed = mixed || member.Kind != Object
		if member.IsLink() {
			t.forms = append(t.forms, member)
		}
		if member.Kind == Object && !slices.Contains(objects, member) {
			objects = append(objects, member)
		}
	}
	if mixed || objects == nil {
		t.Kind = Unknown
		t.forms = append(t.forms, &Type{Kind: Union, Members: objects})
		return
	}
	t.Kind, t.Members = Union, objects
}

func (l *linker) fill(object *Type, src source, s *schema) {
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		if name == typeKey {
			continue
		}
		field := Field{
			Name:        name,
			Description: s.Properties[name].Description,
			Required:    slices.Contains(s.Required, name) && !slices.Contains(s.Nullable, name),
			Type:        l.build(src, s.Properties[name], ""),
			lenient:     s.Properties[name].Lenient,
			fallback:    s.Properties[name].Fallback,
		}
		if field.Required && field.Type.open {
			field.Type = field.Type.withUnlisted()
		}
		object.Fields = append(object.Fields, field)
	}
	if len(s.Required) > 0 {
		object.primary = s.Required[0]
	}
}
