package graphql

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/tidwall/gjson"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/lexicon"
)

// joinRows is what following a link, either way, costs at the least, in rows visited.
const joinRows = 100

// typed is a record where any collection's may stand.
func (b *Builder) typed(e index.Entry) engine.Value {
	return engine.Member(b.collections[e.Collection().NSID].name, e)
}

// served is the record at a URI, where any collection's may stand.
func (b *Builder) served(call *engine.Call, uri string) engine.Value {
	if e := Snapshot(call).Served(uri); call.Visit(joinRows) && e.Exists() {
		return b.typed(e)
	}
	return engine.Null
}

// account is the Issuer of a DID, or null for any other text.
func account(call *engine.Call, did string) engine.Value {
	if _, err := syntax.ParseDID(did); err == nil && call.Visit(joinRows) {
		return Issuer(Snapshot(call), did)
	}
	return engine.Null
}

// Self is an account's record under the key "self", or null.
func Self(s *index.Snapshot, collection syntax.NSID, did string) engine.Value {
	if e := s.Table(collection).Self(did); e.Exists() {
		return engine.Of(e)
	}
	return engine.Null
}

// referenced is the record that a strongRef names.
func (b *Builder) referenced(call *engine.Call, ref part) engine.Value {
	return b.served(call, gjson.Get(ref.json, "uri").Str)
}

// addResolved adds a field beside each property that is an at-uri or a did, or an array of them. It gives way to any other's name.
func addResolved[T any](b *Builder, object engine.Object[T], props []property, own namespace, valueOf func(T, string) gjson.Result) {
	taken := maps.Clone(own)
	for _, p := range props {
		taken[p.name] = true
	}
	for _, p := range props {
		if typeName, description := resolvedType(p.field.Type); typeName != "" {
			name := taken.claim(legal(p.field.Name+"Resolved"), "")
			object.Field(name+": "+typeName, description+" that "+p.name+" names.", func(call *engine.Call, parent T) engine.Value {
				return b.follow(call, p.field.Type, valueOf(parent, p.field.Name))
			})
		}
	}
}

// valueOf reads a top-level property that is a string or an array.
func (c *Collection) valueOf(e index.Entry, name string) gjson.Result {
	nested, _ := c.source.Nested(name)
	text, present := e.Value(max(nested, c.source.Column(name)))
	if present && nested < 0 {
		return gjson.Result{Type: gjson.String, Str: text}
	}
	return gjson.Parse(text)
}

// resolvedType has no name for a type that cannot be followed.
func resolvedType(t *lexicon.Type) (name, description string) {
	switch {
	case t.Format == "did":
		return issuerType, "The account"
	case t.Format == "at-uri":
		return anyRecord, "The record, or null if none is served,"
	case t.Kind == lexicon.Array:
		if item, description := resolvedType(t.Items); item != "" {
			return "[" + item + "]", strings.Replace(description, "The", "Each", 1)
		}
	}
	return "", ""
}

func (b *Builder) follow(call *engine.Call, of *lexicon.Type, value gjson.Result) engine.Value {
	switch {
	case !value.Exists():
		return engine.Null
	case of.Kind == lexicon.Array:
		return engine.List(value.Array(), func(item gjson.Result) engine.Value { return b.follow(call, of.Items, item) })
	case of.Format == "did":
		return account(call, value.Str)
	}
	return b.served(call, value.Str)
}

var byPath = engine.Declare("path: String", "The property that points, such as subject or reply.parent. Without it, any.")

// linked is the parent of the lists of what points at a target.
type linked struct{ target, path string }

// defineLinked begins the one type that leads from anything to each collection. A field on each type for each would make the schema quadratic.
func (b *Builder) defineLinked() {
	if len(b.Catalog.All) == 0 { // GraphQL allows no type without a field
		return
	}
	const signature, description = "_linked: Linked!", "The records of each collection that point at it."
	b.linked = engine.Define[linked](b.Builder, "Linked", "The records that point at a record or an account, by their collection.")
	b.addCommon(signature, description, func(call *engine.Call, e index.Entry) engine.Value {
		return engine.Of(linked{e.URI(), call.Args.Text("path")})
	}, byPath)
	b.issuer.Field(signature, description, func(call *engine.Call, p *index.Profile) engine.Value {
		return engine.Of(linked{p.DID, call.Args.Text("path")})
	}, byPath)
}

// addJoins makes a collection reachable from what it points at, and from the account that it describes.
func (b *Builder) addJoins(c *Collection) {
	b.linked.Field(c.root+": "+c.connection, "The records of "+string(c.source.NSID)+" that point here.", func(call *engine.Call, to linked) engine.Value {
		return pointingAt(call, func() (list, error) { return c.compile(call, to.path) }, to.target)
	}, c.arguments...)
	if c.source.Schema.OnlySelf {
		description := "Its record of " + string(c.source.NSID) + ", if it has one."
		b.issuer.Field(c.root+": "+c.name, description, func(call *engine.Call, p *index.Profile) engine.Value {
			return Self(Snapshot(call), c.source.NSID, p.DID)
		})
	}
}

// pointingAt answers a connection of what points at some targets. The field's list is compiled once, for all of its parents.
func pointingAt(call *engine.Call, compile func() (list, error), targets ...string) engine.Value {
	all, err := engine.Once(call, compile)
	if err != nil {
		return engine.Fail(err)
	}
	if !call.Visit(joinRows) {
		return engine.Null
	}
	return engine.Of(&list{selection: all.selection.PointingAt(targets...), page: all.page})
}

// defineBacklinks defines the list of what points at a target from any collections.
func (b *Builder) defineBacklinks() {
	b.defineRecordConnection("BacklinkConnection", "BacklinkEdge", anyRecord, b.typed)
	arguments := append([]engine.Declaration{
		engine.Declare("collection: String", "The NSID of the records that point. Without it, any."), byPath, byAuthors,
	}, listArguments("20")...)
	b.addCommon("_backlinks: BacklinkConnection!", "The records that point at it, newest first.", func(call *engine.Call, e index.Entry) engine.Value {
		return b.backlinks(call, e.URI())
	}, arguments...)
	b.Root("_backlinks: BacklinkConnection", "The records that point at a URI or a DID, indexed or not.", func(call *engine.Call) engine.Value {
		target := call.Args.Text("target")
		if !lexicon.IsURI(target) {
			return engine.Fail(errors.New("target must be a URI or a DID"))
		}
		return b.backlinks(call, slices.Compact([]string{target, Snapshot(call).WithDID(target)})...)
	}, append([]engine.Declaration{engine.Declare("target: String!", "The URI or DID. An AT URI with a verified handle also finds what points at it by the DID.")}, arguments...)...)
}

func (b *Builder) backlinks(call *engine.Call, targets ...string) engine.Value {
	return pointingAt(call, func() (list, error) {
		authors := call.Args.Texts("authors")
		if err := limitAuthors(authors); err != nil {
			return list{}, err
		}
		call.Visit(len(authors))
		return compileList(call, index.Query{Collections: b.oneOrAll(call.Args), Path: call.Args.Text("path"), Authors: authors}, IsRecordURI)
	}, targets...)
}
