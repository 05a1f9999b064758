package lexicon

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	"github.com/tidwall/pretty"
)

// A document is what a lexicon file says about records.
type document struct {
	ID   string
	Defs map[string]*schema
}

// A schema is a definition, a property or an array's items, as its document has it. A linker makes Types of them.
type schema struct {
	Type, Description, Format string
	constraints
	Default     string // as JSON
	KnownValues []string
	Key         string // of a record

	Record, Items      *schema
	Properties         map[string]*schema
	Required, Nullable []string
	Ref                string
	Refs               []string
	Closed             bool

	// Unpublished marks a built-in property that records carry and the published lexicon lacks.
	Unpublished bool
	// Allowlist marks a built-in array that limits who may do something. See Type.Allowlist.
	Allowlist bool
	// Lenient marks a built-in property for which its app takes more than the published lexicon allows.
	Lenient leniency
	// Fallback is served for a built-in string that is required, if it is missing or invalid.
	Fallback *string
}

// errNotLexicon marks JSON of another kind, such as a package.json.
var errNotLexicon = errors.New("not a lexicon document")

// parseDocument reads a lexicon, alone or as the value in a reply of getRecord.
// Text that is not JSON may be a broken lexicon, so it is an error, unless it is
// something else with comments or trailing commas, as a tsconfig.json is.
func parseDocument(text []byte) (document, error) {
	p := parser{text: string(text)}
	err := json.Unmarshal(text, new(jsontext.Value), jsontext.AllowDuplicateNames(true))
	if malformed, is := errors.AsType[*jsontext.SyntacticError](err); is {
		p.fail(int(malformed.ByteOffset), "invalid JSON: %v", malformed.Err)
		text = pretty.Spec(text)
		if !gjson.ValidBytes(text) {
			return document{}, p.err
		}
	}
	root := p.object(gjson.ParseBytes(text))
	if !root.isLexicon() {
		root = p.object(root.members["value"])
	}
	if !root.isLexicon() {
		return document{}, errNotLexicon
	}
	doc := root.document()
	return doc, p.err
}

// A parser keeps the first fault that it finds in a file, and reads on.
type parser struct {
	text string
	err  error
}

func (p *parser) fail(offset int, format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf("line %d: %s", 1+strings.Count(p.text[:offset], "\n"), fmt.Sprintf(format, args...))
	}
}

// A jsonObject is a part of a file. As in JavaScript, the last of a repeated name
// counts. A member that is null is absent.
type jsonObject struct {
	*parser
	offset  int
	members map[string]gjson.Result
}

func (p *parser) object(v gjson.Result) jsonObject {
	o := jsonObject{p, v.Index, map[string]gjson.Result{}}
	for name, member := range v.ForEach {
		if v.IsObject() && member.Type != gjson.Null {
			o.members[name.Str] = member
		}
	}
	return o
}

// isLexicon is also true of one that lacks a part.
func (o jsonObject) isLexicon() bool {
	version, named, defining := o.members["lexicon"], o.members["id"].Exists(), o.members["defs"].Exists()
	return version.Type == gjson.Number || version.Exists() && (named || defining) || named && defining
}

func (o jsonObject) document() document {
	o.require("lexicon", "id", "defs")
	if version := o.members["lexicon"]; version.Num != 1 {
		o.fail(version.Index, `"lexicon" must be 1`)
	}
	doc := document{ID: o.get("id", aString).Str, Defs: o.schemas("defs", 0)}
	if _, err := syntax.ParseNSID(doc.ID); err != nil {
		o.fail(o.members["id"].Index, "id %q: %v", doc.ID, err)
	}
	return doc
}

// schemas reads a document's definitions, at depth 0, or an object's properties.
func (o jsonObject) schemas(member string, depth int) map[string]*schema {
	schemas := map[string]*schema{}
	for key, value := range o.get(member, anObject).ForEach {
		name := key.Str
		if name == "" || strconv.Quote(name) != `"`+name+`"` {
			o.fail(key.Index, "%q cannot be a name", name)
		}
		schemas[name] = o.schema(name, value, depth)
		if depth == 0 && name != "main" && schemas[name].Type == "record" {
			o.fail(key.Index, `%q: a record must be named "main"`, name)
		}
	}
	return schemas
}

// schema reads only the members that its type has. Any other may be anything,
// as @atproto/lexicon allows. The maxLength of a string or an array is not among
// them: writers count characters where lexicons count bytes, so a longer value is served.
func (p *parser) schema(name string, v gjson.Result, depth int) *schema {
	o := p.object(v)
	s := &schema{
		Type: o.get("type", aString).Str, Description: o.get("description", aString).Str,
		Unpublished: o.members["unpublished"].Bool(), Lenient: leniency(o.members["x-lenient"].Str),
	}
	if depth > maxDepth {
		p.fail(v.Index, "%q %v", name, errTooDeep)
		return s
	}
	switch s.Type {
	case "record":
		o.require("record")
		s.Record, s.Key = p.schema(name, o.members["record"], depth+1), o.members["key"].Str
		if s.Record.Type != "object" {
			p.fail(v.Index, `a record needs an object as its "record"`)
		}
	case "object":
		s.Properties, s.Required, s.Nullable = o.schemas("properties", depth+1), o.list("required", aString), o.list("nullable", aString)
	case "array":
		o.require("items")
		s.Items, s.Allowlist = p.schema(name, o.members["items"], depth+1), o.members["allowlist"].Bool()
		s.Size.Min = o.bound("minLength")
	case "ref":
		o.require("ref")
		s.Ref = o.get("ref", aString).Str
	case "union":
		s.Refs, s.Closed = o.list("refs", aString), o.get("closed", aBoolean).Bool()
	case "string":
		o.readChoices(s, aString)
		s.Format, s.KnownValues = o.get("format", aString).Str, o.list("knownValues", aString)
		s.Size.Min, s.Graphemes = o.bound("minLength"), span{o.bound("minGraphemes"), o.bound("maxGraphemes")}
		if fallback := o.members["x-fallback"]; fallback.Exists() {
			s.Fallback = &fallback.Str
		}
	case "integer":
		o.readChoices(s, anInteger)
		s.Size = span{o.bound("minimum"), o.bound("maximum")}
	case "boolean":
		o.readChoices(s, aBoolean)
	case "bytes":
		s.Size = span{o.bound("minLength"), o.bound("maxLength")}
	case "blob":
		s.Size.Max, s.Accept = o.bound("maxSize"), o.list("accept", aString)
	case "token", "cid-link", "unknown", "null", "query", "procedure", "subscription", "permission-set", "permission", "params":
	case "":
		p.fail(v.Index, `%q needs a "type"`, name)
	default:
		p.fail(o.members["type"].Index, "%q: unknown type %q", name, s.Type)
	}
	return s
}

// readChoices reads the members that have values of a scalar's own type.
func (o jsonObject) readChoices(s *schema, of shape) {
	if s.Type != "boolean" {
		s.Enum = o.list("enum", of)
	}
	if only := o.get("const", of); only.Exists() {
		s.Enum = []string{textOf(only)}
	}
	if value := o.get("default", of); value.Type == gjson.String {
		s.Default = value.Raw
	} else {
		s.Default = textOf(value)
	}
}

// textOf spells a scalar as a Leaf does, however a number was written.
func textOf(v gjson.Result) string {
	if v.Type == gjson.Number {
		return strconv.FormatInt(v.Int(), 10)
	}
	return v.String()
}

// A shape is what a member's value must be.
type shape struct {
	name string
	fits func(gjson.Result) bool
}

var (
	aString   = shape{"a string", func(v gjson.Result) bool { return v.Type == gjson.String }}
	aNumber   = shape{"a number", func(v gjson.Result) bool { return v.Type == gjson.Number }}
	anInteger = shape{"an integer", func(v gjson.Result) bool { return v.Type == gjson.Number && v.Num == math.Trunc(v.Num) }}
	aBoolean  = shape{"true or false", gjson.Result.IsBool}
	anArray   = shape{"an array", gjson.Result.IsArray}
	anObject  = shape{"an object", gjson.Result.IsObject}
)

func (o jsonObject) require(names ...string) {
	for _, name := range names {
		if !o.members[name].Exists() {
			o.fail(o.offset, "%q is missing", name)
		}
	}
}

func (o jsonObject) get(name string, want shape) gjson.Result {
	v := o.members[name]
	if v.Exists() && !want.fits(v) {
		o.fail(v.Index, "%q must be %s", name, want.name)
		return gjson.Result{}
	}
	return v
}

func (o jsonObject) list(name string, want shape) (texts []string) {
	for _, item := range o.get(name, anArray).ForEach {
		if !want.fits(item) {
			o.fail(item.Index, "each item of %q must be %s", name, want.name)
		}
		texts = append(texts, textOf(item))
	}
	return texts
}

// bound is nil if there is none, or if no 64-bit integer comes near it.
func (o jsonObject) bound(keyword string) *bound {
	v := o.get(keyword, aNumber)
	if !v.Exists() || math.Abs(v.Num) >= math.MaxInt64 {
		return nil
	}
	return &bound{keyword, v.Int()}
}
