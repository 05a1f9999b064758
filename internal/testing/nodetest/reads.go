package nodetest

import (
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

// Each of these asks the current snapshot, and holds it no longer.

// Acquire is the index's.
func (n *Node) Acquire() *index.Snapshot { return n.Index.Acquire() }

// Actor returns a known account.
func (n *Node) Actor(did syntax.DID) (record.Actor, bool) {
	s := n.Acquire()
	defer s.Release()
	return s.Actor(did)
}

// Actors returns every known account.
func (n *Node) Actors() []record.Actor { return index.Read(n.Index, (*index.Snapshot).Actors) }

// Counts returns the number of visible records in each collection.
func (n *Node) Counts() map[syntax.NSID]int { return index.Read(n.Index, (*index.Snapshot).Counts) }

// Coverage says how much of the network the store holds.
func (n *Node) Coverage() index.Coverage { return index.Read(n.Index, (*index.Snapshot).Coverage) }

// Versions returns those of a repo's records.
func (n *Node) Versions(did syntax.DID) map[record.Ref]record.Version {
	return index.Read(n.Index, func(s *index.Snapshot) map[record.Ref]record.Version { return s.Versions(did) })
}

// Stored returns a record's row.
func (n *Node) Stored(ref record.Ref) record.Record {
	return index.Read(n.Index, func(s *index.Snapshot) record.Record { return s.Stored(ref) })
}

// DIDOf returns the account that has a handle.
func (n *Node) DIDOf(handle syntax.Handle) syntax.DID {
	return index.Read(n.Index, func(s *index.Snapshot) syntax.DID { return s.DIDOf(handle) })
}

// Head returns the position of the index, and a channel that closes when that moves.
func (n *Node) Head() (record.Position, <-chan struct{}) { return Head(n.Index) }

// Head is Node.Head for any index.
func Head(x *index.Index) (record.Position, <-chan struct{}) {
	s := x.Acquire()
	defer s.Release()
	return s.Head()
}
