package graphql

import (
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
)

// anyRecord is the interface of every collection's type.
const anyRecord = "Record"

// issuerType is that of an account.
const issuerType = "Issuer"

// hiding are the common fields that take their names from a property. The list is closed,
// because a longer one would change what a client's query of such a property means.
var hiding = reserve("uri", "cid", "did", "rkey", "pds", "labels", "externalLabels")

// AddToAll gives every record a field. Unless hiding lists it, it gains an underscore
// if any collection has a property of its name.
func (b *Builder) AddToAll(signature, description string, get func(index.Entry) engine.Value) {
	b.addCommon(signature, description, func(_ *engine.Call, e index.Entry) engine.Value { return get(e) })
}

func (b *Builder) addCommon(signature, description string, resolve func(*engine.Call, index.Entry) engine.Value, arguments ...engine.Declaration) {
	name, typeName, _ := strings.Cut(signature, ":")
	if !hiding[name] {
		name = b.propertyNames.claim(name, "")
	}
	b.commonNames[name] = true
	b.common = append(b.common, func(object engine.Object[index.Entry]) {
		object.Field(name+":"+typeName, description, resolve, arguments...)
	})
}

func (b *Builder) addCommonFields(object engine.Object[index.Entry]) {
	for _, add := range b.common {
		add(object)
	}
}

func (b *Builder) defineIdentity() {
	b.addCommon("uri: String!", "The record's AT URI.", func(call *engine.Call, e index.Entry) engine.Value { return call.Built(e.AppendURI) })
	b.addCommon("cid: String!", "The CID of this version.", func(call *engine.Call, e index.Entry) engine.Value { return call.Built(e.AppendCID) })
	b.addCommon("did: String!", "Its author's DID.", func(call *engine.Call, e index.Entry) engine.Value { return call.Built(e.AppendDID) })
	b.AddToAll("rkey: String!", "Its key within its author's collection.", func(e index.Entry) engine.Value {
		return engine.String(string(e.RKey()))
	})
	b.AddToAll("pds: String", "The URL of its author's PDS, once that is known.", func(e index.Entry) engine.Value {
		author, _ := e.Snapshot().Actor(syntax.DID(e.DID()))
		return engine.Optional(author.PDS)
	})
	b.AddToAll("_value: JSON!", "The record as it was written.", asWritten)
}

// Issuer is an account as a value of the GraphQL type of that name.
func Issuer(s *index.Snapshot, did string) engine.Value { return engine.Of(new(s.Issuer(did))) }

// Author is the Issuer of a record.
func Author(e index.Entry) engine.Value { return Issuer(e.Snapshot(), e.DID()) }

func (b *Builder) defineAuthor() {
	profile := engine.Define[*index.Profile](b.Builder, issuerType, "How an account is shown.")
	b.issuer = profile
	profile.Get("did: String!", "The account's DID.", func(p *index.Profile) engine.Value { return engine.String(p.DID) })
	profile.Get("handle: String", "Its handle, once that is known.", func(p *index.Profile) engine.Value { return engine.Optional(p.Handle) })
	profile.Get("displayName: String", "The name in its profile.", func(p *index.Profile) engine.Value { return engine.Optional(p.DisplayName) })
	profile.Get("description: String", "What its profile says about it.", func(p *index.Profile) engine.Value {
		return engine.Optional(p.Description)
	})
	profile.Get("avatarCid: String", "The CID of its picture, a blob on its PDS.", func(p *index.Profile) engine.Value {
		return engine.Optional(p.AvatarCID)
	})
	profile.Get("bannerCid: String", "The CID of its wide picture, a blob on its PDS.", func(p *index.Profile) engine.Value {
		return engine.Optional(p.BannerCID)
	})
	profile.Get("pds: String", "The URL of its PDS, once that is known.", func(p *index.Profile) engine.Value { return engine.Optional(p.PDS) })
	b.AddToAll("_author: Issuer!", "Its author's profile.", Author)
}

// typed is a record where any collection's may stand.
func (b *Builder) typed(e index.Entry) engine.Value {
	return engine.Member(b.collections[e.Collection().NSID].name, e)
}
