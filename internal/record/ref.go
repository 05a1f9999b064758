package record

import (
	"errors"
	"fmt"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/lexicon"
)

const scheme = "at://"

// A Ref is the AT-URI of one record, with a DID as its authority. Its parts
// were checked when it was made, so taking it apart is only slicing.
type Ref struct {
	URI string `json:"uri"`
}

// NewRef names a record.
func NewRef(did syntax.DID, collection syntax.NSID, rkey syntax.RecordKey) Ref {
	return Ref{scheme + string(did) + "/" + string(collection) + "/" + string(rkey)}
}

// ParseRef checks that uri names one record in the repo of a DID.
func ParseRef(uri string) (Ref, error) {
	if lexicon.IsUsualRecordURI(uri) {
		return Ref{uri}, nil
	}
	parsed, err := syntax.ParseATURI(uri)
	switch {
	case err != nil:
		return Ref{}, fmt.Errorf("not an AT-URI: %w", err)
	case !parsed.Authority().IsDID():
		return Ref{}, errors.New("its authority must be a DID, not a handle")
	case parsed.RecordKey() == "":
		return Ref{}, errors.New("it needs a collection and a record key")
	}
	return Ref{uri}, nil
}

// DID is the record's author.
func (r Ref) DID() syntax.DID {
	did, _, _ := strings.Cut(strings.TrimPrefix(r.URI, scheme), "/")
	return syntax.DID(did)
}

// Collection is the record's NSID.
func (r Ref) Collection() syntax.NSID {
	_, path, _ := strings.Cut(strings.TrimPrefix(r.URI, scheme), "/")
	collection, _, _ := strings.Cut(path, "/")
	return syntax.NSID(collection)
}

// RKey is the record's key within its collection.
func (r Ref) RKey() syntax.RecordKey {
	return syntax.RecordKey(r.URI[strings.LastIndexByte(r.URI, '/')+1:])
}
