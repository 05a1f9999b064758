package lexicon

import "slices"

// Missing lists the definitions that some types refer to and no document has, in order.
// A union's are not among them: it is served as JSON, which loses nothing.
func Missing(types []*Type) []string {
	var ids []string
	seen := map[*Type]bool{}
	var visit func(*Type)
	visit = func(t *Type) {
		if t == nil || seen[t] {
			return
		}
		seen[t] = true
		if t.Kind == Unresolved && t.ID != "" {
			ids = append(ids, t.ID)
		}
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
	slices.Sort(ids)
	return ids
}
