package engine

import (
	"fmt"
	"slices"

	"github.com/vektah/gqlparser/v2/ast"
)

// Retyped describes, in order, each field of an object that other lacks or gives another type.
func (s *Schema) Retyped(other *Schema) []string {
	var changes []string
	for name, ours := range s.types.Types {
		theirs := other.types.Types[name]
		if ours.Kind != ast.Object || theirs == nil {
			continue // a type that is gone shows in the fields that had it
		}
		for _, field := range ours.Fields {
			switch now := theirs.Fields.ForName(field.Name); {
			case now == nil:
				changes = append(changes, fmt.Sprintf("%s.%s is gone", name, field.Name))
			case now.Type.String() != field.Type.String():
				changes = append(changes, fmt.Sprintf("%s.%s goes from %s to %s", name, field.Name, field.Type, now.Type))
			}
		}
	}
	slices.Sort(changes)
	return changes
}
