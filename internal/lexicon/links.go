package lexicon

import (
	"slices"

	"endorsed/internal/base/jsontree"
)

// Links visits, in order, each at-uri and did of a cleaned value of type t. A
// strongRef counts through its uri. The path has the names of the properties that
// lead there, joined by dots; arrays and unions add nothing to it.
func (t *Type) Links(clean jsontree.Value, visit func(path, target string)) {
	t.walk(clean, "", visit)
}

func (t *Type) walk(v jsontree.Value, path string, visit func(path, target string)) {
	switch t.Kind {
	case String:
		if target := v.Str(); target != "" { // a bare string in a union leaves its member's other properties empty
			visit(path, target)
		}
	case Array:
		for _, item := range v.All {
			t.Items.walk(item, path, visit)
		}
	case Object:
		t.walkFields(v, path, visit)
	case Union:
		id := v.Get(typeKey).Str()
		for _, member := range t.Members {
			if member.ID == id {
				member.walk(v, path, visit)
			}
		}
	case Unknown:
		for _, form := range t.forms {
			if clean, err := form.Clean(v.Raw); err == nil {
				cleaned, _ := new(jsontree.Scanner).Scan(clean)
				form.walk(cleaned, path, visit)
				return
			}
		}
	}
}

func (t *Type) walkFields(object jsontree.Value, path string, visit func(path, target string)) {
	for _, field := range t.linking {
		value := object.Get(field.Name)
		switch {
		case value.IsNull():
		case path == "":
			field.Type.walk(value, field.Name, visit)
		default:
			field.Type.walk(value, path+"."+field.Name, visit)
		}
	}
}

func (t *Type) isLink() bool { return t.Kind == String && (t.Format == "at-uri" || t.Format == "did") }

// mayLink reports whether a value of type t can hold a link.
func (t *Type) mayLink(seen map[*Type]bool) bool {
	if t == nil || seen[t] {
		return false
	}
	seen[t] = true
	within := slices.Concat(t.Members, t.forms, []*Type{t.Items})
	for _, field := range t.Fields {
		within = append(within, field.Type)
	}
	return t.isLink() || slices.ContainsFunc(within, func(part *Type) bool { return part.mayLink(seen) })
}
