package lexicon

import (
	"cmp"
	"embed"
	"maps"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// protocol has the documents that any lexicon may refer to.
//
//go:embed builtin
var protocol embed.FS

// Resolve returns the type of every record, sorted by NSID. A document in one of the operator's
// folders replaces one in an earlier folder, and a built-in one if replaces says so of its NSID.
func Resolve(builtIn, folders []Folder, replaces func(syntax.NSID) bool) ([]*Type, error) {
	common, err := Read(protocol, nil)
	if err != nil {
		return nil, err
	}
	ours := map[string]source{}
	for _, folder := range slices.Concat([]Folder{common}, builtIn) {
		for _, src := range folder.sources {
			ours[src.nsid()] = src
		}
	}
	sources := maps.Clone(ours)
	for _, folder := range folders {
		for _, src := range folder.sources {
			original, isOurs := ours[src.nsid()]
			if isOurs && !replaces(syntax.NSID(src.nsid())) {
				continue
			}
			keepLoose(original.Defs, src.Defs)
			src.unrenamed = cmp.Or(sources[src.nsid()].unrenamed, src.unrenamed)
			sources[src.nsid()] = src
		}
	}
	return link(sources), nil
}

// keepLoose carries over to an operator's definitions, or properties, what the built-in ones that they replace
// add to the published lexicons: unpublished properties, allowlists, leniency and the lack of limits. Otherwise
// loading the published lexicons would drop fields that clients select, and hide records that their apps wrote.
func keepLoose(ours, theirs map[string]*schema) {
	for name, own := range ours {
		switch other := theirs[name]; {
		case own.Allowlist && (other == nil || other.Type != "array"), own.Unpublished && other == nil:
			theirs[name] = own
		default:
			own.loosen(other)
		}
	}
}

func (s *schema) loosen(other *schema) {
	if s == nil || other == nil || other.Type != s.Type {
		return
	}
	other.limits, other.Allowlist = s.limits, other.Allowlist || s.Allowlist
	if other.Format == s.Format {
		other.Lenient, other.Fallback = cmp.Or(other.Lenient, s.Lenient), cmp.Or(other.Fallback, s.Fallback)
	}
	s.Record.loosen(other.Record)
	s.Items.loosen(other.Items)
	keepLoose(s.Properties, other.Properties)
}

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
	nsid = s.rename(cmp.Or(nsid, s.ID))
	if def == "" || def == "main" {
		return nsid
	}
	return nsid + "#" + def
}

// A linker turns schemas into Types by following their references. It fills in an object's fields only after all
// that is being resolved has a name. So every cycle in the result passes through an object, and costs the
// cleaner a level of depth; an array or an alias that is directly its own item has Unknown there instead.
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
	for ; len(l.unfilled) > 0; l.unfilled = l.unfilled[1:] {
		l.unfilled[0]() // may add more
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
