package lexicon

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"endorsed/internal/base/jsontree"
)

const (
	maxDepth = 32
	typeKey  = "$type"
)

// maxCleaned is twice the largest body. Only an array of very many tiny items can grow so, as from {} to its defaults.
const maxCleaned = 2 << 20

var (
	errMissing    = errors.New("is missing")
	errTooDeep    = fmt.Errorf("is nested more than %d levels deep", maxDepth)
	errNotObject  = errors.New("is not an object")
	errNotArray   = errors.New("is not an array")
	errNotString  = errors.New("is not a string")
	errNotInteger = errors.New("is not an integer")
	errNotBoolean = errors.New("is not a boolean")
	errNotBytes   = errors.New("is not base64")
	errNotLink    = errors.New("does not hold a CID")
	errNotJSON    = errors.New("is not JSON")
	errTooLarge   = fmt.Errorf("takes the record past %d MiB, once its items have their defaults and types", maxCleaned>>20)
)

// Clean returns the JSON in body as compact JSON of type t, with properties in
// the order of their names. It drops unknown properties, and optional values and
// array items that are invalid; it gives an absent property its default; of a
// repeated key it keeps the last. It fails if a required property is missing or
// invalid. A built-in document may mark a property as lenient, and give it a fallback.
//
// Clean a record once: a second pass would refuse an unlisted member, and the
// strongRef with an empty cid that a bare AT-URI in a union becomes.
//
// The result shares no memory with body. Clean is safe for concurrent use.
func (t *Type) Clean(body string) (string, error) {
	c := newCleaner(report{closed: true})
	defer cleaners.Put(c)
	v := c.scanner.Scan(body)
	return c.whole(t, v)
}

// Inspect is Clean that also names each invalid property and the rule that it breaks,
// in a text of bounded size. The JSON is empty where Clean would fail.
func (t *Type) Inspect(body jsontree.Value) (clean, violations string, unlisted []Unlisted) {
	c := newCleaner(report{})
	defer cleaners.Put(c)
	clean, _ = c.whole(t, body)
	unlisted, c.passed = c.passed, nil
	return clean, string(c.report.text), unlisted
}

// Clean returns what Type.Clean makes of a record's property, given its value as written. That is "" if it is left out.
func (f *Field) Clean(written string) string {
	c := newCleaner(report{closed: true})
	defer cleaners.Put(c)
	v := c.scanner.Scan(cmp.Or(written, f.Type.defaultJSON))
	c.write("{")
	if err := c.property(f, v, 2); err != nil {
		return ""
	}
	return string(c.out[len(`{"":`)+len(f.Name):])
}

func newCleaner(into report) *cleaner {
	c := cleaners.Get().(*cleaner)
	c.out, c.report = c.out[:0], into
	return c
}

func (c *cleaner) whole(t *Type, v jsontree.Value) (string, error) {
	if err := c.value(t, v, 1); err != nil {
		c.note("the record", err)
		return "", err
	}
	return string(c.out), nil
}

var cleaners = sync.Pool{New: func() any { return new(cleaner) }}

// A cleaner writes cleaned values to out, in one pass. When a method fails, its caller removes what it wrote. An array
// or an optional property then goes on without the value, while a required property fails its object in turn.
type cleaner struct {
	out     []byte
	scanner jsontree.Scanner
	// found is a stack with the value of each field of each open object.
	found []jsontree.Value
	// probing limits the work to what tells the members of a union apart.
	probing bool

	// path has a dot and a name for each open property, and within is the innermost open member of a union.
	path   []byte
	within *Type
	report report
	// passed has the unlisted values that Inspect has left out.
	passed []Unlisted
}

func (c *cleaner) value(t *Type, v jsontree.Value, depth int) error {
	switch {
	case v.IsNull():
		return errMissing
	case depth > maxDepth && (v.IsObject() || v.IsArray() || t.Kind == Union):
		return errTooDeep
	}
	switch t.Kind {
	case String:
		return c.text(t, v)
	case Integer:
		return c.integer(t, v)
	case Boolean:
		return c.boolean(t, v)
	case Bytes:
		return c.bytes(t, v)
	case CIDLink:
		return c.link(v)
	case Blob:
		return c.blob(t, v)
	case Array:
		return c.array(t, v, depth)
	case Object:
		return c.object(t, v, depth, false)
	case Union:
		return c.union(t, v, depth)
	default:
		return c.unknown(v.Result(), depth)
	}
}

func (c *cleaner) array(t *Type, v jsontree.Value, depth int) error {
	if !v.IsArray() {
		return errNotArray
	}
	if c.probing {
		return nil
	}
	c.write("[")
	written, passed := int64(0), len(c.passed)
	for _, item := range v.All {
		written++
		start := len(c.out)
		c.separate()
		if err := c.item(t, item, depth+1); err != nil {
			c.note("an item of property", err)
			c.out = c.out[:start]
		}
		if len(c.out) > maxCleaned {
			return c.unlessFailed(passed, errTooLarge)
		}
	}
	c.write("]")
	return c.unlessFailed(passed, t.Size.check(written))
}

func (c *cleaner) item(array *Type, v jsontree.Value, depth int) error {
	if array.Allowlist && array.Items.Kind == Object && v.IsString() {
		return c.bareString(v, array.Items)
	}
	return c.value(array.Items, v, depth)
}

// object writes t's ID as the first property if tagged.
func (c *cleaner) object(t *Type, v jsontree.Value, depth int, tagged bool) error {
	if !v.IsObject() {
		return errNotObject
	}
	base, passed := len(c.found), len(c.passed)
	c.found = append(c.found, make([]jsontree.Value, len(t.Fields))...)
	defer func() { c.found = slices.Delete(c.found, base, len(c.found)) }()
	for name, value := range v.All {
		for i := range t.Fields {
			if t.Fields[i].Name == name {
				c.found[base+i] = value
				break
			}
		}
	}

	c.open(t, tagged)
	var invalid error
	for i := range t.Fields {
		field, value := &t.Fields[i], c.found[base+i]
		if value.Raw == "" && !c.probing { // a default says nothing of which member was meant
			value.Raw = field.Type.defaultJSON
		}
		absent := value.Raw == "" || value.IsNull() && !field.Type.Allowlist
		if !field.Required && (c.probing || absent) {
			continue
		}
		switch err := c.property(field, value, depth+1); {
		case err == nil || !field.Required:
		case c.probing:
			return err
		default:
			invalid = errRequired
		}
	}
	c.write("}")
	return c.unlessFailed(passed, invalid)
}

// property writes a field's name and value, or nothing.
func (c *cleaner) property(field *Field, v jsontree.Value, depth int) error {
	start, parent := len(c.out), len(c.path)
	c.path = append(append(c.path, '.'), field.Name...)
	c.key(field.Name)
	afterKey := len(c.out)
	err := c.value(field.Type, v, depth)
	if err != nil {
		c.out = c.out[:afterKey]
		err = c.salvage(field, v, err)
	}
	if err != nil {
		c.out = c.out[:start]
	}
	c.path = c.path[:parent]
	return err
}

func (c *cleaner) write(json string) { c.out = append(c.out, json...) }

func (c *cleaner) quote(text string) { c.out = jsontree.AppendQuoted(c.out, text) }

func (c *cleaner) open(t *Type, tagged bool) {
	c.write("{")
	if tagged {
		c.key(typeKey)
		c.name(t.ID)
	}
}

func (c *cleaner) key(name string) {
	c.separate()
	c.name(name)
	c.write(":")
}

// name writes a name from a document, where none needs escaping.
func (c *cleaner) name(name string) { c.out = append(append(append(c.out, '"'), name...), '"') }

// separate writes a comma unless an object or array has just opened.
func (c *cleaner) separate() {
	if last := c.out[len(c.out)-1]; last != '{' && last != '[' {
		c.write(",")
	}
}

// A leniency is a way in which an app takes more for a property than its lexicon
// allows. It changes which values pass, and never the type that they are cleaned to.
type leniency string

const (
	anyText      leniency = "text"    // the format is not checked
	browserURL   leniency = "url"     // a scheme is enough, so there may be spaces
	browserTime  leniency = "time"    // the commoner forms that JavaScript's Date reads
	primaryAlone leniency = "primary" // an object needs only the property that it requires first
)

// salvage writes what a built-in document serves for a value that its field's type
// has refused, and fails if that is nothing. Unless it is served as it stands or
// as the same instant, the violation is noted all the same.
func (c *cleaner) salvage(field *Field, v jsontree.Value, refusal error) error {
	if text, ok := field.lenientText(v); ok {
		c.quote(text)
		return nil
	}
	c.note("property", refusal)
	switch {
	case field.Type.Allowlist:
		c.write("[]")
	case field.fallback != nil:
		c.quote(*field.fallback)
	case field.lenient == primaryAlone && c.bareString(v.Get(field.Type.primary), field.Type) == nil:
	default:
		return refusal
	}
	return nil
}

func (f *Field) lenientText(v jsontree.Value) (text string, ok bool) {
	if f.lenient == "" || f.Type.Kind != String {
		return "", false
	}
	if v.IsString() {
		text = unquote(v.Raw, v.Str())
	}
	switch f.lenient {
	case anyText:
		ok = v.IsString()
	case browserURL:
		scheme, _, found := strings.Cut(strings.TrimFunc(text, isSpaceOrControl), ":")
		ok = found && isScheme(scheme)
	case browserTime:
		text, ok = looseTime(text, v.Raw)
	}
	return text, ok
}

var looseLayouts = []string{
	time.DateOnly, time.DateTime, "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04", "2006-01-02T15:04Z07:00",
	"Mon, 02 Jan 2006 15:04:05 GMT", time.RFC1123Z,
}

// looseTime rewrites as a datetime some text, or JSON that counts milliseconds. A time with no zone is in UTC.
func looseTime(text, raw string) (datetime string, ok bool) {
	millis, err := strconv.ParseInt(raw, 10, 64)
	at := time.UnixMilli(millis)
	for i := 0; err != nil && i < len(looseLayouts); i++ {
		at, err = time.Parse(looseLayouts[i], text)
	}
	datetime = at.UTC().Format(time.RFC3339Nano)
	return datetime, err == nil && isDatetime(datetime)
}

// The index keeps the text of a record's violations, hence these limits in bytes.
const (
	maxReport    = 4096
	maxViolation = 400
	maxPath      = 160
	maxQuote     = 80
)

// ViolationSeparator stands between the violations of one record.
const ViolationSeparator = "; "

// errRequired is the error of an object whose required properties have violations, which are noted already.
var errRequired = errors.New("lacks a valid value for a required property")

// A report words the violations of a record: the first at each path, so that a long array crowds out nothing.
type report struct {
	text  []byte
	named map[string]bool // by path
	// closed says that no more is noted, because the report is full or nobody will read it.
	closed bool
}

// note adds the error of the property, or the item, that the cleaner is at.
func (c *cleaner) note(what string, err error) {
	r := &c.report
	if r.closed || c.probing || errors.Is(err, errRequired) || r.named[string(c.path)] {
		return
	}
	violation := "the record " + err.Error()
	if len(c.path) > 0 {
		violation = fmt.Sprintf("%s %q %s", what, clip(string(c.path[1:]), maxPath), clip(err.Error(), maxViolation))
	}
	if c.within != nil {
		violation += " (in union member " + c.within.ID + ")"
	}
	const more = "and more"
	if len(r.text)+len(violation)+2*len(ViolationSeparator)+len(more) > maxReport {
		violation, r.closed = more, true
	}
	if r.named == nil {
		r.named = map[string]bool{}
	} else {
		r.text = append(r.text, ViolationSeparator...)
	}
	r.text, r.named[string(c.path)] = append(r.text, violation...), true
}

// A brokenRule is an error that words itself only if it is read.
type brokenRule func() string

func (e brokenRule) Error() string { return e() }

func noMember(members []*Type) error {
	return brokenRule(func() string { return "fits no member of its union: " + joinIDs(members) })
}

func joinIDs(types []*Type) string {
	ids := make([]string, len(types))
	for i, t := range types {
		ids[i] = t.ID
	}
	return strings.Join(ids, ", ")
}

// clip cuts text to at most limit bytes, and shows that it did.
func clip(text string, limit int) string {
	const ellipsis = "…"
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(ellipsis)], "") + ellipsis
}
