package engine

import (
	"math"
	"strconv"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"
	"github.com/vektah/gqlparser/v2/validator"
	"github.com/vektah/gqlparser/v2/validator/core"
	"github.com/vektah/gqlparser/v2/validator/rules"
)

// A document is a valid query, with the schema that it is valid in. It never changes.
type document struct {
	*ast.QueryDocument
	schema *Schema
	size   int // roughly, in memory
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
func (e *Endpoint) document(query string) (*document, []*Error) {
	if doc := e.documents.get(query); doc != nil {
		return doc, nil
	}
	source := &ast.Source{Input: strings.Clone(query)} // or the cache would pin the whole request
	tokens, refused := countTokens(source)
	if refused != nil {
		return nil, []*Error{refused}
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
			doc := &document{parsed, schema, 2*len(query) + tokens*tokenBytes}
			e.documents.add(source.Input, doc)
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

// A documentCache keeps the most recently used documents, up to cacheBytes.
type documentCache struct {
	mu   sync.Mutex
	lru  *simplelru.LRU[string, *document]
	size int
}

func (c *documentCache) get(query string) *document {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lru == nil {
		c.lru, _ = simplelru.NewLRU(math.MaxInt, func(_ string, doc *document) { c.size -= doc.size })
	}
	doc, _ := c.lru.Get(query)
	return doc
}

func (c *documentCache) add(query string, doc *document) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lru.Contains(query) || doc.size > cacheBytes/8 {
		return
	}
	c.lru.Add(query, doc)
	for c.size += doc.size; c.size > cacheBytes; {
		c.lru.RemoveOldest()
	}
}
