package engine

import (
	"slices"
	"strconv"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/lexer"
	"github.com/vektah/gqlparser/v2/parser"
	"github.com/vektah/gqlparser/v2/validator"
	"github.com/vektah/gqlparser/v2/validator/core"
	"github.com/vektah/gqlparser/v2/validator/rules"

	"endorsed/internal/base/fair"
	"endorsed/internal/base/lru"
)

// The limits on a query. Parsing and validating cannot be interrupted, and a small query can make either
// take very long, so its tokens are counted before it is parsed, and its tree is measured before it is validated.
const (
	maxTokens  = 15_000
	maxName    = 512
	maxNesting = 48 // of brackets, in a document or a variable
	maxDepth   = 15
	maxAliases = 500
	// maxNodes bounds a document with its fragments spread out, and its variables.
	maxNodes  = 20_000
	nodeBytes = 128 // a literal counts once more for each so many bytes
)

const (
	cacheBytes = 6 << 20
	// A token takes about so much memory in the cache, and as long to validate as so many rows take to visit.
	tokenBytes, rowsPerToken = 200, 10
)

// A document is a valid query, with the schema that it is valid in. It never changes.
type document struct {
	operations ast.OperationList
	schema     *Schema
}

// document finds the first schema that query is valid in, or what the first has against it.
func (o *Operation) document(query string) (*document, []*Error) {
	e := o.endpoint
	e.prepared.Do(func() { e.documents = lru.New[string, *document](cacheBytes) })
	if doc, ok := e.documents.Get(query); ok {
		return doc, nil
	}
	source := &ast.Source{Input: strings.Clone(query)} // or the cache would pin the whole request
	tokens, refused := countTokens(source)
	if refused != nil {
		return nil, []*Error{refused}
	}
	if !o.turn.Spend(tokens * rowsPerToken) {
		return nil, []*Error{Busy(fair.ErrBusy)}
	}
	var errs []*Error
	for i, schema := range e.Schemas {
		parsed, err := parser.ParseQuery(source) // afresh, as validation annotates it
		if err != nil {
			return nil, []*Error{coded(parseFailed, err)}
		}
		if refused := measure(parsed); refused != nil {
			return nil, []*Error{refused}
		}
		faults := validator.ValidateWithRules(schema.types, parsed, validation)
		if len(faults) == 0 {
			doc := &document{parsed.Operations, schema}
			if size := 2*len(query) + tokens*tokenBytes; size <= cacheBytes/8 {
				e.documents.Add(source.Input, doc, size)
			}
			return doc, nil
		}
		if i == 0 {
			for _, fault := range faults[:min(len(faults), maxErrors)] {
				errs = append(errs, coded(validationFailed, fault))
			}
		}
	}
	return nil, errs
}

// validation offers no "did you mean", which costs each wrong name a pass over the schema.
var validation = func() *rules.Rules {
	r := rules.NewDefaultRules()
	for name, quiet := range map[string]validator.Rule{
		rules.FieldsOnCorrectTypeRule.Name: rules.FieldsOnCorrectTypeRuleWithoutSuggestions,
		rules.KnownArgumentNamesRule.Name:  rules.KnownArgumentNamesRuleWithoutSuggestions,
		rules.KnownTypeNamesRule.Name:      rules.KnownTypeNamesRuleWithoutSuggestions,
		rules.ValuesOfCorrectTypeRule.Name: rules.ValuesOfCorrectTypeRuleWithoutSuggestions,
		rules.OverlappingFieldsCanBeMergedRule.Name: rules.NewOverlappingFieldsCanBeMergedRule(
			rules.OverlappingFieldsCanBeMergedLimits{MaxComparisons: maxNodes, MaxConflicts: maxErrors}),
	} {
		r.ReplaceRule(name, quiet.RuleFunc)
	}
	r.AddRule("IntsFit", intsFit)
	return r
}()

// intsFit limits Int literals to 32 bits, where gqlparser allows 64.
func intsFit(events *validator.Events, addError validator.AddErrFunc) {
	events.OnValue(func(_ *validator.Walker, v *ast.Value) {
		if v.Kind != ast.IntValue || v.Definition == nil || v.Definition.Name != "Int" {
			return
		}
		if _, err := strconv.ParseInt(v.Raw, 10, 32); err != nil {
			addError(core.Message("Int cannot represent %.30s.", v.Raw), core.At(v.Position))
		}
	})
}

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

// A gauge measures a document. It goes through every spread of every definition,
// which is at least what the validator will do, and stops at the first limit.
type gauge struct {
	fragments      map[string]*ast.FragmentDefinition
	spreading      []string
	nodes, aliases int
	err            *Error
}

func measure(doc *ast.QueryDocument) *Error {
	g := gauge{fragments: map[string]*ast.FragmentDefinition{}}
	for _, fragment := range slices.Backward(doc.Fragments) { // the first of a name counts
		g.fragments[fragment.Name] = fragment
	}
	for _, operation := range doc.Operations {
		g.aliases = 0
		g.selections(operation.SelectionSet, nil, 1)
	}
	for _, fragment := range doc.Fragments {
		g.aliases = 0
		g.selections(fragment.SelectionSet, nil, 1)
	}
	return g.err
}

func (g *gauge) limit(count, most int, code Code, format string) {
	if count > most && g.err == nil {
		g.err = refusal(code, format, most)
	}
}

// selections measures a set, and the directives of the field or fragment that has it.
func (g *gauge) selections(set ast.SelectionSet, directives ast.DirectiveList, depth int) {
	g.directives(directives)
	for _, selection := range set {
		if g.err != nil {
			return
		}
		switch s := selection.(type) {
		case *ast.Field:
			g.field(s, depth)
		case *ast.InlineFragment:
			g.selections(s.SelectionSet, s.Directives, depth)
		case *ast.FragmentSpread:
			g.directives(s.Directives)
			g.spread(g.fragments[s.Name], depth)
		}
		g.nodes++
		g.limit(g.nodes, maxNodes, TooComplex, "with its fragments spread, the query has more than %d parts")
	}
}

func (g *gauge) field(f *ast.Field, depth int) {
	if f.Alias != f.Name {
		g.aliases++
	}
	g.limit(depth, maxDepth, tooDeep, "the query is more than %d fields deep")
	g.limit(g.aliases, maxAliases, TooComplex, "the operation has more than %d aliases")
	if f.Name != "ofType" { // introspection unwraps types by a long chain that never branches
		depth++
	}
	g.arguments(f.Arguments)
	g.selections(f.SelectionSet, f.Directives, depth)
}

// spread leaves unknown fragments and cycles to the validator.
func (g *gauge) spread(fragment *ast.FragmentDefinition, depth int) {
	if fragment == nil || slices.Contains(g.spreading, fragment.Name) {
		return
	}
	g.spreading = append(g.spreading, fragment.Name)
	g.limit(len(g.spreading), maxNesting, tooDeep, "the query nests more than %d fragments")
	g.selections(fragment.SelectionSet, fragment.Directives, depth)
	g.spreading = g.spreading[:len(g.spreading)-1]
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
