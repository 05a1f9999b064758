package engine

import (
	"strconv"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"
	"github.com/vektah/gqlparser/v2/validator"
	"github.com/vektah/gqlparser/v2/validator/core"
	"github.com/vektah/gqlparser/v2/validator/rules"

	"endorsed/internal/base/fair"
	"endorsed/internal/base/lru"
)

// A document is a valid query, with the schema that it is valid in. It never changes.
type document struct {
	*ast.QueryDocument
	schema *Schema
}

const (
	cacheBytes = 6 << 20
	tokenBytes = 200
)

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

// intsFit holds Int literals to 32 bits, where gqlparser allows 64.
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
			doc := &document{parsed, schema}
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
