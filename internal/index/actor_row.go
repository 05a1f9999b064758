package index

import (
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

const (
	storedBit = iota // false while only the account's records have been loaded
	blockedBit
	identityBit
	profileBit
	triedBit
	unavailableBit
	excusedBit
)

// appendActor begins with what readers ask for.
func appendActor(data []byte, a record.Actor, stored bool) []byte {
	data = append(appendBits(data, stored, a.Blocked, a.Task.Identity, a.Task.Profile, a.Task.Tried, a.Task.Unavailable, a.Task.Excused), byte(a.Task.Repo))
	data = appendText(appendText(appendText(appendText(data, a.Status), a.Handle), a.PDS), a.Over)
	data = appendText(appendText(data, a.Erased), a.Sync.Rev)
	data = appendText(appendText(appendText(data, a.HiddenBy), a.Rewind.Left), a.Rewind.Resumed)
	for _, n := range [...]int64{
		a.IdentityStamp.At, a.IdentityStamp.Seq, a.IdentityStamp.Arrived, a.StatusStamp.At, a.StatusStamp.Seq, a.StatusStamp.Arrived,
		int64(a.Sync.Digest), a.Task.Due, a.Task.FailingSince, a.Task.DesyncedAt, a.Since, a.BlockDecided,
		int64(a.Spent.Month), int64(a.Spent.Commands), int64(a.Spent.Bytes),
	} {
		data = appendNumber(data, n)
	}
	for _, mark := range a.Cascaded {
		data = appendNumber(data, int64(mark))
	}
	return data
}

// readStanding reads an actor as far as its identity.
func readStanding(value *unread) (a record.Actor) {
	a.Blocked = value.bit(blockedBit)
	a.Task.Identity, a.Task.Profile = value.bit(identityBit), value.bit(profileBit)
	a.Task.Tried, a.Task.Unavailable, a.Task.Excused = value.bit(triedBit), value.bit(unavailableBit), value.bit(excusedBit)
	if start := value.take(2); len(start) == 2 {
		a.Task.Repo = record.RepoState(start[1])
	}
	a.Status = record.Status(value.text())
	a.Handle = syntax.Handle(value.text())
	a.PDS = value.text()
	a.Over = record.Limit(value.text())
	return a
}

// actor returns a copy of the row that e is.
func (e Entry) actor() record.Actor {
	doc := e.copied().doc
	value := unread(doc.Value())
	a := readStanding(&value)
	a.DID = syntax.DID(doc.Name())
	a.Erased = syntax.TID(value.text())
	a.Sync.Rev = syntax.TID(value.text())
	a.HiddenBy = record.Party(value.text())
	a.Rewind = record.Rewind{Left: syntax.TID(value.text()), Resumed: syntax.TID(value.text())}
	a.IdentityStamp = record.Stamp{At: value.number(), Seq: value.number(), Arrived: value.number()}
	a.StatusStamp = record.Stamp{At: value.number(), Seq: value.number(), Arrived: value.number()}
	a.Sync.Digest = uint64(value.number())
	a.Task.Due = value.number()
	a.Task.FailingSince = value.number()
	a.Task.DesyncedAt = value.number()
	a.Since = value.number()
	a.BlockDecided = value.number()
	a.Spent = record.Spending{Month: int(value.number()), Commands: int(value.number()), Bytes: int(value.number())}
	for value != "" {
		a.Cascaded = append(a.Cascaded, uint64(value.number()))
	}
	return a
}

// standing returns views of an actor's status and identity. The zero Entry has none.
func (e Entry) standing() record.Actor {
	if !e.Exists() {
		return record.Actor{}
	}
	value := unread(e.doc.Value())
	return readStanding(&value)
}

func handleWords(handle syntax.Handle) []string {
	return strings.FieldsFunc(string(handle), func(r rune) bool { return r == '.' || r == '-' })
}

func (s *stager) addActor(a record.Actor, stored bool) {
	s.add(string(a.DID), string(a.DID), appendActor(s.value, a, stored), "")
	if a.Handle != "" {
		s.Post(s.seed.hash(string(a.Handle)).in(handles))
	}
	for _, word := range handleWords(a.Handle) {
		s.postWord(word)
	}
}
