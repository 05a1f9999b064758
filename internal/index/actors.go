package index

import (
	"cmp"
	"iter"
	"strings"

	"github.com/bits-and-blooms/bitset"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index/segment"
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

// appendActor begins with what readers ask for, so that they need not decode the rest.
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
	for _, ref := range a.Cascaded {
		data = appendNumber(data, int64(ref))
	}
	return data
}

// status returns views of an actor as far as its identity. The zero Entry has none.
func (e Entry) status() record.Actor { return readStatus(new(unread(e.row()))) }

func readStatus(value *unread) (a record.Actor) {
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
	a := readStatus(&value)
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

func handleWords(handle syntax.Handle) []string {
	return strings.FieldsFunc(string(handle), func(r rune) bool { return r == '.' || r == '-' })
}

func (b *builder) addActor(a record.Actor, stored bool) {
	b.add(string(a.DID), string(a.DID), appendActor(b.value, a, stored), "")
	if a.Handle != "" {
		b.post(handles, string(a.Handle))
	}
	for _, word := range handleWords(a.Handle) {
		b.postWord(word)
	}
}

func (s *Snapshot) actor(did string) Entry { return s.tables[actorTable].find(did) }

func (tx *txn) replaceActor(old, next Entry, wasShown bool) {
	did := cmp.Or(next, old).doc.Name()
	tx.delta.noteAccount(did)
	tx.set(old, hidden, false)
	if !next.Exists() {
		tx.unsure[did] = true
	}
	tx.flagTask(next)
	tx.setActorVisible(next, did, wasShown || !old.Exists())
}

// settleActors keeps an entry for each account that has records but no stored row.
func (tx *txn) settleActors() {
	actors := &tx.next.tables[actorTable]
	blanks := newBuilder(actors)
	for did := range tx.unsure {
		author := tx.next.seed.hash(did)
		e, needed := tx.next.actor(did), tx.next.index.usageOf(author).Rows+tx.usage[author].Rows > 0
		switch {
		case needed && !e.Exists():
			blanks.addActor(record.Actor{DID: syntax.DID(did)}, false)
		case !needed && e.Exists() && !e.row().is(storedBit):
			tx.drop(e)
		}
	}
	tx.add(actors, blanks.finish())
}

// withHandle returns the account that has a handle, if any.
func (s *Snapshot) withHandle(handle string) Entry {
	t := &s.tables[actorTable]
	return t.first(t.key(handles, string(syntax.Handle(strings.TrimPrefix(handle, "@")).Normalize())), current)
}

// Identify returns the account that has a DID or a handle, with that handle. It returns
// neither if the index has no verified handle for it, or one that may have changed.
func (s *Snapshot) Identify(name string) (did, handle string) {
	e := cmp.Or(s.actor(name), s.withHandle(name))
	if a := e.status(); s.allows(1) && a.Handle != "" && !a.Task.Identity && !a.Blocked {
		return strings.Clone(e.doc.Name()), strings.Clone(string(a.Handle))
	}
	return "", ""
}

// DIDOf returns the account that has a handle, or "".
func (s *Snapshot) DIDOf(handle syntax.Handle) syntax.DID {
	return syntax.DID(strings.Clone(s.withHandle(string(handle)).doc.Name()))
}

// Authored yields every entry of a repo, hidden ones and tombstones included.
func (s *Snapshot) Authored(did string) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		key := s.seed.hash(did).in(authors)
		for t := range s.collections {
			for e := range t.posted(key, current) {
				if !yield(e) {
					return
				}
			}
		}
	}
}

// Versions returns the current versions of a repo's records.
func (s *Snapshot) Versions(did syntax.DID) map[record.Ref]record.Version {
	versions := map[record.Ref]record.Version{}
	for e := range s.Authored(string(did)) {
		versions[e.Ref()] = record.Version{Rev: e.Rev(), CID: e.CID(), IndexedAt: e.IndexedAt(), Streamed: !e.Backfilled(), Size: e.Size()}
	}
	return versions
}

// Stored returns the current row of a record. It has only its Ref if there is none.
func (s *Snapshot) Stored(ref record.Ref) record.Record {
	e := s.Entry(ref.URI)
	if !e.Exists() {
		return record.Record{Ref: ref}
	}
	r := e.Header()
	r.Body = strings.Clone(e.Body())
	return r
}

// Actor returns a known account.
func (s *Snapshot) Actor(did syntax.DID) (record.Actor, bool) {
	if e := s.actor(string(did)); e.Exists() {
		return e.actor(), true
	}
	return record.Actor{DID: did}, false
}

// Actors returns every known account.
func (s *Snapshot) Actors() []record.Actor {
	t := &s.tables[actorTable]
	actors := make([]record.Actor, 0, t.rows.Flag(current).Count())
	for e := range t.Current {
		actors = append(actors, e.actor())
	}
	return actors
}

// Accounts yields the DID of each account that is known or has records. They are views.
func (s *Snapshot) Accounts() iter.Seq[string] {
	return func(yield func(string) bool) {
		s.tables[actorTable].Current(func(e Entry) bool { return yield(e.doc.Name()) })
	}
}

// The queue of repos is some flags on the actors, so that it is counted without reading a row.
const (
	needsRepo     Flag = "#needsRepo"
	needsIdentity Flag = "#needsIdentity"
	needsProfile  Flag = "#needsProfile"
	tried         Flag = "#tried"

	// These are the counts of record.Repos.
	counted     Flag = "#counted"
	unreadRepo  Flag = "#unread"
	unavailable Flag = "#unavailable"
	// And these those of record.Limited.
	overSize      Flag = "#overSize"
	overAllowance Flag = "#overAllowance"
)

func (tx *txn) flagTask(e Entry) {
	a, share := e.status(), record.Repos{}
	share.Count(&a, 1)
	pending := a.Pending()
	tx.set(e, needsRepo, pending.Repo != record.Current)
	tx.set(e, needsIdentity, pending.Identity)
	tx.set(e, needsProfile, pending.Profile)
	tx.set(e, tried, a.Task.Tried)
	tx.set(e, counted, share.Total > 0)
	tx.set(e, unreadRepo, share.Unread > 0)
	tx.set(e, unavailable, share.Unavailable > 0)
	tx.set(e, overSize, a.Over == record.OverSize)
	tx.set(e, overAllowance, a.Over == record.OverAllowance)
}

func (s *Snapshot) queued(can record.Work) *bitset.BitSet {
	t, queued := &s.tables[actorTable], bitset.New(0)
	for flag, wanted := range map[Flag]bool{needsRepo: can.Repo != record.Current, needsIdentity: can.Identity, needsProfile: can.Profile} {
		if wanted {
			queued.InPlaceUnion(t.rows.Flag(flag))
		}
	}
	return queued.Intersection(t.rows.Flag(current))
}

// CountQueued counts the accounts that wait for any of some work.
func (s *Snapshot) CountQueued(can record.Work) int {
	return int(s.queued(can).Count())
}

// Queued visits those accounts: the ones that have been tried, or the others. skip must not keep its DID.
func (s *Snapshot) Queued(can record.Work, wasTried bool, skip func(syntax.DID) bool, visit func(record.Actor)) {
	t, queued := &s.tables[actorTable], s.queued(can)
	if wasTried {
		queued.InPlaceIntersection(t.rows.Flag(tried))
	} else {
		queued.InPlaceDifference(t.rows.Flag(tried))
	}
	t.rows.Backward(queued, func(ord uint32, doc segment.Doc) bool { // the latest change first
		if !skip(syntax.DID(doc.Name())) {
			visit(Entry{t, ord, doc}.actor())
		}
		return true
	})
}

// Repos returns the counts of the queue.
func (s *Snapshot) Repos() record.Repos {
	return record.Repos{Total: s.countActors(counted), Unread: s.countActors(unreadRepo), Unavailable: s.countActors(unavailable)}
}

func (s *Snapshot) countActors(flag Flag) int {
	t := &s.tables[actorTable]
	return int(t.rows.Flag(flag).IntersectionCardinality(t.rows.Flag(current)))
}

// The derived columns of a collection with Rules.Profile: bare CIDs.
const (
	AvatarCID = "#avatar"
	BannerCID = "#banner"
)

// A Profile is what describes an account. An empty field is unknown.
type Profile struct {
	DID, Handle, PDS         string
	DisplayName, Description string
	AvatarCID, BannerCID     string
}

// DescribesAccount reports whether a record is of a collection of profiles.
func (e Entry) DescribesAccount() bool { return e.table.rules.Profile > 0 }

// Issuer takes each field from the highest of an account's profiles that has it.
// An unknown or hidden account has only its DID.
func (s *Snapshot) Issuer(did string) Profile {
	actor := s.actor(did)
	if !actor.Visible() {
		return Profile{DID: did}
	}
	p := identify(did, actor)
	for _, id := range s.index.Catalog.profiles {
		p.fill(s.tables[id].Self(did))
	}
	return p
}

// ActorProfile returns the lowest profile of a DID or handle, whole. It reports
// false for an unknown or hidden account.
func (s *Snapshot) ActorProfile(identifier string) (Profile, bool) {
	actor := cmp.Or(s.actor(identifier), s.withHandle(identifier))
	if !actor.Visible() {
		return Profile{}, false
	}
	p := identify(strings.Clone(actor.doc.Name()), actor)
	var lowest Entry
	for _, id := range s.index.Catalog.profiles {
		lowest = cmp.Or(s.tables[id].Self(p.DID), lowest)
	}
	p.fill(lowest)
	return p, true
}

func identify(did string, actor Entry) Profile {
	a := actor.status()
	return Profile{DID: did, Handle: strings.Clone(string(a.Handle)), PDS: strings.Clone(a.PDS)}
}

// fill takes the fields that p lacks from a profile record, if any.
func (p *Profile) fill(e Entry) {
	if !e.Exists() {
		return
	}
	take := func(field *string, column string) {
		if *field == "" {
			*field = e.Text(column)
		}
	}
	take(&p.DisplayName, "displayName")
	take(&p.Description, "description")
	take(&p.AvatarCID, AvatarCID)
	take(&p.BannerCID, BannerCID)
}
