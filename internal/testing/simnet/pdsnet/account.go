package pdsnet

import (
	"crypto/sha256"
	"encoding/base32"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/atcrypto"
	"github.com/bluesky-social/indigo/atproto/syntax"
)

// An Account is an identity and its repo.
type Account struct {
	DID syntax.DID

	net        *Net
	handle     string
	key        atcrypto.PrivateKey // made when first needed
	labeler    string
	pds        *Server
	formerPDS  map[*Server]bool
	status     string
	rev        syntax.TID
	collection map[string]map[string]stored // a collection stays once it was written to

	counter              time.Time
	inCommit, tombstoned bool
	relayStatus          string
	described            []string
}

type stored struct {
	cid  syntax.CID
	body string
}

// A Commit is one change to a repo, with all that a stream event needs.
type Commit struct {
	DID        syntax.DID
	Collection syntax.NSID
	RKey       syntax.RecordKey
	Rev        syntax.TID
	CID        syntax.CID // empty for a delete
	Body       string
}

var lowerBase32 = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// cidOf is well formed, but hashes JSON where a real one hashes CBOR.
func cidOf(body string) syntax.CID {
	sum := sha256.Sum256([]byte(body))
	return syntax.CID("b" + lowerBase32.EncodeToString(append([]byte{0x01, 0x71, 0x12, 0x20}, sum[:]...)))
}

// NewAccount makes an account with a did:plc and an empty repo.
func (n *Net) NewAccount(pds *Server, handle string) *Account {
	sum := sha256.Sum256([]byte(handle))
	return n.NewAccountWithDID(pds, handle, syntax.DID("did:plc:"+lowerBase32.EncodeToString(sum[:15])))
}

// NewAccountWithDID is NewAccount for a DID that is in use elsewhere.
func (n *Net) NewAccountWithDID(pds *Server, handle string, did syntax.DID) *Account {
	a := &Account{DID: did, net: n, handle: handle, pds: pds, formerPDS: map[*Server]bool{}, collection: map[string]map[string]stored{}}
	defer a.lock()()
	a.rev = n.clock.Next()
	n.accounts[string(did)], n.handles[handle] = a, string(did)
	return a
}

// NewWebAccount makes an account with a did:web, which a host of its own serves.
func (n *Net) NewWebAccount(pds *Server, handle string) *Account {
	port := strings.TrimPrefix(n.serve(n.web).URL, "http://127.0.0.1:")
	return n.NewAccountWithDID(pds, handle, syntax.DID("did:web:127.0.0.1%3A"+port))
}

func (a *Account) lock() (unlock func()) {
	a.net.mu.Lock()
	return a.net.mu.Unlock
}

// Put creates or replaces a record. Like a real PDS, it checks no lexicon.
func (a *Account) Put(collection syntax.NSID, rkey syntax.RecordKey, body string) Commit {
	defer a.lock()()
	cid := cidOf(body)
	if a.collection[string(collection)] == nil {
		a.collection[string(collection)] = map[string]stored{}
	}
	a.collection[string(collection)][string(rkey)] = stored{cid, body}
	a.advance()
	return Commit{a.DID, collection, rkey, a.rev, cid, body}
}

// Delete removes a record.
func (a *Account) Delete(collection syntax.NSID, rkey syntax.RecordKey) Commit {
	defer a.lock()()
	delete(a.collection[string(collection)], string(rkey))
	a.advance()
	return Commit{DID: a.DID, Collection: collection, RKey: rkey, Rev: a.rev}
}

// SetStatus takes "deactivated", "takendown", "deleted", or "" for active.
func (a *Account) SetStatus(status string) {
	defer a.lock()()
	a.status = status
}

// MoveTo migrates the repo, which then looks deactivated on its old PDS.
func (a *Account) MoveTo(pds *Server) {
	defer a.lock()()
	a.formerPDS[a.pds], a.pds = true, pds
}

// SetHandle changes the handle both in the DID document and in DNS.
func (a *Account) SetHandle(handle string) {
	defer a.lock()()
	if a.net.handles[a.handle] == string(a.DID) {
		delete(a.net.handles, a.handle)
	}
	a.handle, a.net.handles[handle] = handle, string(a.DID)
}

// ClaimHandle changes the handle in the DID document alone.
func (a *Account) ClaimHandle(handle string) {
	defer a.lock()()
	a.handle = handle
}

// SetLabeler declares a labeler service, which signs with Key.
func (a *Account) SetLabeler(endpoint string) {
	defer a.lock()()
	a.labeler = endpoint
}

// Key returns the signing key that the DID document declares.
func (a *Account) Key() atcrypto.PrivateKey {
	defer a.lock()()
	return a.signingKey()
}

// RotateKey replaces the signing key.
func (a *Account) RotateKey() {
	defer a.lock()()
	a.key = nil
}

func (a *Account) signingKey() atcrypto.PrivateKey {
	if a.key == nil {
		key, err := atcrypto.GeneratePrivateKeyK256()
		if err != nil {
			panic(err)
		}
		a.key = key
	}
	return a.key
}

func (a *Account) publicKey() string {
	key, err := a.signingKey().PublicKey()
	if err != nil {
		panic(err)
	}
	return key.Multibase()
}
