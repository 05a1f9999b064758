package lexicon

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/ipfs/go-cid"
	"github.com/tidwall/gjson"

	"endorsed/internal/base/jsontree"
)

func (c *cleaner) text(t *Type, v jsontree.Value) error {
	if !v.IsString() {
		return errNotString
	}
	text := unquote(v.Raw, v.Str())
	if valid := formats[t.Format]; valid != nil && !valid(text) {
		return brokenRule(func() string { return "is not a valid " + t.Format })
	}
	c.quote(text)
	return cmp.Or(t.checkEnum(text), t.Size.check(int64(len(text))), t.checkGraphemes(text))
}

// unquote corrects gjson's reading of a JSON string, with U+FFFD for what is not Unicode.
func unquote(raw, read string) string {
	if len(raw) == len(read)+len(`""`) && utf8.ValidString(read) {
		return read
	}
	// gjson would lose the character after a lone surrogate. The error only reports a replacement.
	text, _ := jsontext.AppendUnquote(nil, raw)
	return string(text)
}

func (c *cleaner) integer(t *Type, v jsontree.Value) error {
	n, err := strconv.ParseInt(v.Raw, 10, 64)
	if err != nil {
		return errNotInteger
	}
	text := strconv.FormatInt(n, 10)
	c.write(text)
	return cmp.Or(t.checkEnum(text), t.Size.check(n))
}

func (c *cleaner) boolean(t *Type, v jsontree.Value) error {
	if !v.IsBool() {
		return errNotBoolean
	}
	text := strconv.FormatBool(v.Result().Bool())
	c.write(text)
	return t.checkEnum(text)
}

func (c *cleaner) bytes(t *Type, v jsontree.Value) error {
	if v.IsObject() {
		v = v.Get("$bytes")
	}
	decoded, err := decodeBase64(v.Str())
	if err != nil || !v.IsString() {
		return errNotBytes
	}
	c.quote(v.Str())
	return t.Size.check(int64(len(decoded)))
}

func decodeBase64(text string) ([]byte, error) {
	return base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
}

// blob also takes the legacy form, which has a "cid" and no size. The CID alone
// is enough to fetch a blob, so its other properties have defaults.
func (c *cleaner) blob(t *Type, v jsontree.Value) error {
	ref := v.Get("ref")
	if ref.IsNull() {
		ref = v.Get("cid")
	}
	c.write(`{"ref":`)
	if err := c.link(ref); err != nil {
		return err
	}
	mimeType, size := cmp.Or(v.Get("mimeType").Str(), "application/octet-stream"), max(0, v.Get("size").Result().Int())
	c.key("mimeType")
	c.quote(mimeType)
	c.key("size")
	c.out = strconv.AppendInt(c.out, size, 10)
	c.write("}")
	return cmp.Or(t.checkAccept(mimeType), t.Size.check(size))
}

func (c *cleaner) link(v jsontree.Value) error {
	link := v.Str()
	for name, value := range v.All {
		switch name {
		case "$link", "/":
			link = value.Str()
		case "Content", "$bytes":
			link = taggedCID(value.Str())
		}
	}
	if !IsCID(link) {
		return errNotLink
	}
	c.quote(link)
	return nil
}

// taggedCID reads the content of CBOR tag 42, which a careless conversion to
// JSON leaves as base64: a zero byte, then the CID. It is empty for anything else.
func taggedCID(content string) string {
	raw, err := decodeBase64(content)
	if err != nil {
		return ""
	}
	parsed, err := cid.Parse([]byte(strings.TrimPrefix(string(raw), "\x00")))
	if err != nil {
		return ""
	}
	return parsed.String()
}

// unknown copies any JSON.
func (c *cleaner) unknown(v gjson.Result, depth int) (err error) {
	switch {
	case c.probing:
	case v.Type == gjson.String:
		c.quote(unquote(v.Raw, v.Str))
	case v.Type != gjson.JSON && !gjson.Valid(v.Raw): // an edited export may have anything
		return errNotJSON
	case v.Type != gjson.JSON:
		c.write(v.Raw)
	case depth > maxDepth:
		return errTooDeep
	case v.IsArray():
		c.write("[")
		v.ForEach(func(_, item gjson.Result) bool {
			c.separate()
			err = c.unknown(item, depth+1)
			return err == nil
		})
		c.write("]")
	default:
		last := map[string]int{}
		for key := range v.ForEach {
			last[unquote(key.Raw, key.Str)] = key.Index
		}
		c.write("{")
		v.ForEach(func(key, value gjson.Result) bool {
			if name := unquote(key.Raw, key.Str); last[name] == key.Index {
				c.separate()
				c.quote(name)
				c.write(":")
				err = c.unknown(value, depth+1)
			}
			return err == nil
		})
		c.write("}")
	}
	return err
}

// union chooses a member by the value's $type. Without one that names a type it goes by the value's
// shape, since many writers leave $type out. A value of another type is never taken for a member.
func (c *cleaner) union(t *Type, v jsontree.Value, depth int) error {
	switch {
	case v.IsString():
		return c.bareString(v, t.listed()...)
	case !v.IsObject():
		return errNotObject
	case c.probing:
		return nil
	}
	written := v.Get(typeKey).Str()
	id := strings.TrimSuffix(written, "#main")
	for _, member := range t.listed() {
		if member.answersTo(id) {
			return c.member(member, v, depth)
		}
	}
	if namesType(id) {
		return c.unlisted(t, v, written, depth)
	}
	return c.byShape(t.listed(), v, depth)
}

// answersTo also takes what a writer copies from a document: an ID that lacks
// its app's renaming, or a relative "#name".
func (t *Type) answersTo(id string) bool {
	return id == t.ID || id == t.unrenamed || strings.HasPrefix(id, "#") && strings.HasSuffix(t.ID, id)
}

func namesType(id string) bool {
	nsid, name, _ := strings.Cut(id, "#")
	if nsid == "" {
		return name != ""
	}
	_, err := syntax.ParseNSID(nsid)
	return err == nil
}

func (c *cleaner) member(t *Type, v jsontree.Value, depth int) error {
	outer := c.within
	c.within = t
	err := c.object(t, v, depth, true)
	c.within = outer
	return err
}

// byShape writes v as the first member that it fits. Failing that, it blames one
// whose property v has but has wrong, since that is likely the one that was meant.
func (c *cleaner) byShape(members []*Type, v jsontree.Value, depth int) error {
	var nearest *Type
	for _, member := range members {
		err := c.probe(member, v, depth)
		if err == nil {
			return c.member(member, v, depth)
		}
		if nearest == nil && (len(members) == 1 || !errors.Is(err, errMissing)) {
			nearest = member
		}
	}
	if nearest == nil {
		return noMember(members)
	}
	return c.member(nearest, v, depth)
}

// probe checks that v has the required properties of member. It does not look
// inside further unions: trying theirs for each of ours would take exponential time.
func (c *cleaner) probe(member *Type, v jsontree.Value, depth int) error {
	start := len(c.out)
	c.probing = true
	err := c.object(member, v, depth, false)
	c.probing, c.out = false, c.out[:start]
	return err
}

// bareString reads a string as the primary property of a member, as some apps
// write them. A member with a format is the better match, so those go first.
func (c *cleaner) bareString(v jsontree.Value, members ...*Type) error {
	start := len(c.out)
	for _, formatted := range [...]bool{true, false} {
		for _, member := range members {
			if c.wrap(member, v, formatted) {
				return nil
			}
			c.out = c.out[:start]
		}
	}
	return noMember(members)
}

// wrap writes member with v as its primary property. Its other required
// properties must have defaults or be strings, which are then empty.
func (c *cleaner) wrap(member *Type, v jsontree.Value, formatted bool) (ok bool) {
	c.open(member, true)
	for _, field := range member.Fields {
		switch t := field.Type; {
		case field.Required && field.Name == member.primary:
			c.key(field.Name)
			ok = t.Kind == String && formatted == (formats[t.Format] != nil) && c.text(t, v) == nil
		case t.defaultJSON != "":
			c.key(field.Name)
			c.write(t.defaultJSON)
		case field.Required && t.Kind == String:
			c.key(field.Name)
			c.quote("")
		case field.Required:
			return false
		}
	}
	c.write("}")
	return ok
}

const unlistedKey = "unlistedType"

// unlistedMember is the last member of every open union that is a required property. It stands
// for a value whose $type the union does not list, which could not be left out without
// hiding the record. Its ID is no NSID, so no document can define it or refer to it.
var unlistedMember = &Type{
	Kind: Object, ID: "unlisted.member",
	Description: "A value of a type that its union does not list.",
	Fields: []Field{{
		Name: unlistedKey, Description: "The value's $type, as written.", Required: true,
		Type: &Type{Kind: String, Format: "nsid"}, // and so no free text
	}},
}

// withUnlisted copies a union, since an optional property may share its definition.
func (t *Type) withUnlisted() *Type {
	wider := *t
	wider.Members = append(slices.Clip(t.Members), unlistedMember)
	return &wider
}

// listed returns the members of a union that a record may name or fit.
func (t *Type) listed() []*Type {
	if last := len(t.Members) - 1; last >= 0 && t.Members[last] == unlistedMember {
		return t.Members[:last]
	}
	return t.Members
}

// Unlisted is a value whose $type its open union does not list. Cleaning leaves it out, but its words can be searched for.
type Unlisted struct {
	// Path is the union's, as for a Leaf.
	Path string
	json string
}

// Survey visits the strings in u.
func (u Unlisted) Survey(visit func(Leaf)) {
	value := new(jsontree.Scanner).Scan(u.json)
	surveyor(visit).loose(Part{anyJSON, value}, freeJSON)
}

func (c *cleaner) unlisted(union *Type, v jsontree.Value, id string, depth int) error {
	start := len(c.out)
	if union.open && !c.report.closed && c.unknown(v.Result(), depth) == nil {
		c.passed = append(c.passed, Unlisted{strings.TrimPrefix(string(c.path), "."), string(c.out[start:])})
	}
	c.out = c.out[:start]
	if !slices.Contains(union.Members, unlistedMember) {
		return brokenRule(func() string {
			return fmt.Sprintf("has the unlisted $type %q, and its union takes only %s", clip(id, maxQuote), joinIDs(union.Members))
		})
	}
	c.open(unlistedMember, true)
	c.key(unlistedKey)
	c.quote(id)
	c.write("}")
	return nil
}

// unlessFailed keeps what has been passed over from some point on, unless the value around it is to be left out for err.
func (c *cleaner) unlessFailed(from int, err error) error {
	if err != nil {
		c.passed = c.passed[:from]
	}
	return err
}
