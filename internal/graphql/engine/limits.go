package engine

import (
	"slices"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/lexer"
)

// What a request may hold.
const (
	maxBody    = 1 << 20
	maxTokens  = 15_000
	maxName    = 512
	maxNesting = 48 // of brackets, in a document or a variable
	maxDepth   = 15
	maxAliases = 500
	// maxNodes bounds a document with its fragments spread out, and its variables.
	maxNodes  = 20_000
	nodeBytes = 128 // a literal counts once more for each so many bytes
)

// What an operation may take.
const (
	maxArguments = 4 << 20
	maxCost      = 500
	rowsPerCost  = 5000
	maxResponse  = 8 << 20
	maxErrors    = 20
	maxMessage   = 500
)

// What takes the time of a row, for a turn. A cost is a tenth as much work as the limit takes it for.
const (
	requestBytesPerRow = 4
	answerBytesPerRow  = 16
	rowsPerToken       = 10
	turnRowsPerCost    = rowsPerCost / 10
)

// countTokens refuses what would be too much for the parser. It leaves it to
// the parser to report bad syntax.
func countTokens(source *ast.Source) (int, *Error) {
	tokens, nesting := lexer.New(source), 0
	for count := range maxTokens + 1 {
		token, err := tokens.ReadToken()
		switch token.Kind {
		case lexer.BraceL, lexer.BracketL:
			nesting++
		case lexer.BraceR, lexer.BracketR:
			nesting--
		}
		switch {
		case err != nil || token.Kind == lexer.EOF:
			return count, nil //nolint:nilerr // see above
		case nesting > maxNesting:
			return 0, refusal(tooDeep, "the query nests more than %d brackets", maxNesting)
		case token.Kind == lexer.Name && len(token.Value) > maxName:
			return 0, refusal(TooComplex, "a name is longer than %d characters", maxName)
		}
	}
	return 0, refusal(TooComplex, "the query has more than %d tokens", maxTokens)
}

// A gauge measures a document before it is validated. It goes through every
// spread of every definition, which is at least what the validator will do, and
// stops at the first limit.
type gauge struct {
	fragments      map[string]*ast.FragmentDefinition
	spreading      []string
	nodes, aliases int
}

func measure(doc *ast.QueryDocument) *Error {
	g := gauge{fragments: map[string]*ast.FragmentDefinition{}}
	for _, fragment := range slices.Backward(doc.Fragments) { // the first of a name counts
		g.fragments[fragment.Name] = fragment
	}
	for _, operation := range doc.Operations {
		if err := g.definition(operation.SelectionSet); err != nil {
			return err
		}
	}
	for _, fragment := range doc.Fragments {
		if err := g.definition(fragment.SelectionSet); err != nil {
			return err
		}
	}
	return nil
}

func (g *gauge) definition(set ast.SelectionSet) *Error {
	g.aliases = 0
	return g.selections(set, 1)
}

func (g *gauge) selections(set ast.SelectionSet, depth int) *Error {
	for _, selection := range set {
		var err *Error
		switch s := selection.(type) {
		case *ast.Field:
			err = g.field(s, depth)
		case *ast.InlineFragment:
			g.directives(s.Directives)
			err = g.selections(s.SelectionSet, depth)
		case *ast.FragmentSpread:
			g.directives(s.Directives)
			err = g.spread(g.fragments[s.Name], depth)
		}
		if err != nil {
			return err
		}
		g.nodes++
		if g.nodes > maxNodes {
			return refusal(TooComplex, "with its fragments spread, the query has more than %d parts", maxNodes)
		}
	}
	return nil
}

func (g *gauge) field(f *ast.Field, depth int) *Error {
	if f.Alias != f.Name {
		g.aliases++
	}
	switch {
	case depth > maxDepth:
		return refusal(tooDeep, "the query is more than %d fields deep", maxDepth)
	case g.aliases > maxAliases:
		return refusal(TooComplex, "the operation has more than %d aliases", maxAliases)
	case f.Name != "ofType": // introspection unwraps types by a long chain that never branches
		depth++
	}
	g.arguments(f.Arguments)
	g.directives(f.Directives)
	return g.selections(f.SelectionSet, depth)
}

// spread leaves unknown fragments and cycles to the validator.
func (g *gauge) spread(fragment *ast.FragmentDefinition, depth int) *Error {
	if fragment == nil || slices.Contains(g.spreading, fragment.Name) {
		return nil
	}
	if len(g.spreading) == maxNesting {
		return refusal(tooDeep, "the query nests more than %d fragments", maxNesting)
	}
	g.spreading = append(g.spreading, fragment.Name)
	defer func() { g.spreading = g.spreading[:len(g.spreading)-1] }()
	g.directives(fragment.Directives)
	return g.selections(fragment.SelectionSet, depth)
}

func (g *gauge) directives(list ast.DirectiveList) {
	for _, directive := range list {
		g.nodes++
		g.arguments(directive.Arguments)
	}
}

func (g *gauge) arguments(list ast.ArgumentList) {
	for _, argument := range list {
		g.value(argument.Value)
	}
}

func (g *gauge) value(v *ast.Value) {
	g.nodes += 1 + len(v.Raw)/nodeBytes
	for _, child := range v.Children {
		g.value(child.Value)
	}
}
