package store

import (
	"cmp"
	"context"
	"hash/fnv"
	"hash/maphash"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

// This file has all that is known of the rows of format 1. Its log is left to expire.
//
// Migrate first stamps the store as migrating, which a release that writes format 1 refuses. It then
// rewrites the actors a page at a time, and replaces the metadata in its last commit. Each step can be repeated,
// so a process that is killed leaves a store that the next one finishes. Until then a process that only
// reads gets each actor as it will be.
const format1, migrating = "1", "1 to 2"

// Older reports whether the store needed Migrate at the last Head.
func (s *Store) Older() bool { return s.older.Load() != nil }

// An OlderActor is an actor's row of either format.
type OlderActor struct {
	record.Actor
	Pending uint8 `json:"owed,omitzero"`
}

// olderWork has the work for each bit of Pending. The fifth and sixth were for what did not fit in memory.
var olderWork = []record.Work{
	{Identity: true}, {Repo: record.Unread}, {Profile: true}, {Repo: record.UnreadSingles}, {Repo: record.Unread}, {Repo: record.UnreadSingles}, {Repo: record.Desynced},
}

// Migrated returns the row in today's format.
func (old OlderActor) Migrated() record.Actor {
	a := old.Actor
	for bit, work := range olderWork {
		if old.Pending>>bit&1 != 0 {
			a.Task.Work, a.Task.Due = a.Task.With(work), a.Since
		}
	}
	// The first release did not note who had hidden an account. Only the stream's word has a stamp.
	switch {
	case a.HiddenBy != "" || a.Status == record.Active:
	case a.Status == record.Inactive || a.StatusStamp == record.Stamp{}:
		a.HiddenBy = record.ByPDS
	default:
		a.HiddenBy = a.Status.Relayed()
	}
	return a
}

// IsOlderMeta reports whether some metadata is of no use now. Format 1 could say that it was
// complete with half of the repos unread, so a migrated store must earn that again.
func IsOlderMeta(name record.MetaKey) bool {
	return name == "complete" || name == "discovered" || name == "gap-covered" || strings.HasPrefix(string(name), "followed")
}

// Choice returns what the store indexes, or nil if that is not recorded. It must follow Head.
// own is the caller's, and offered has each app's collections. They are what a guess can choose from.
func (s *Store) Choice(ctx context.Context, own record.Choice, offered map[string][]syntax.NSID) (*record.Choice, error) {
	metas, err := s.Metadata(ctx, record.CatalogID, "followed")
	if err != nil || metas["followed"].Value == 0 || !s.Older() {
		return record.ChoiceIn(metas[record.CatalogID]), err
	}
	// Format 1 has a metadata row for each collection that its daemon followed, under a hash of the NSID.
	named := map[syntax.NSID]bool{}
	err = s.Scan(ctx, Selection{Wanted: func(key record.Key) bool {
		if key.Space == record.Records {
			named[record.Ref{URI: key.ID}.Collection()] = true
		}
		return false
	}}, nil)
	if err != nil {
		return nil, err
	}
	nsids := slices.Concat(append(slices.Collect(maps.Values(offered)), own.Collections, slices.Collect(maps.Keys(named)))...)
	nsids = slices.Compact(slices.Sorted(slices.Values(nsids)))
	names := make([]record.MetaKey, len(nsids))
	for i, nsid := range nsids {
		sum := fnv.New64a()
		sum.Write([]byte(nsid))
		names[i] = record.MetaKey("followed " + strconv.FormatUint(sum.Sum64(), 36))
	}
	metas, err = s.Metadata(ctx, names...)
	guess := record.Choice{Prefix: own.Prefix}
	for i, nsid := range nsids {
		const forKnownAuthors = 1
		if metas[names[i]].Value != 0 {
			guess.Collections = append(guess.Collections, nsid)
		}
		if metas[names[i]].Value == forKnownAuthors {
			guess.KnownOnly = append(guess.KnownOnly, nsid)
		}
	}
	guess.Own = slices.Clone(guess.Collections)
	for _, app := range slices.Sorted(maps.Keys(offered)) {
		if !slices.ContainsFunc(offered[app], func(nsid syntax.NSID) bool { return !slices.Contains(guess.Collections, nsid) }) {
			guess.Apps = append(guess.Apps, app)
			guess.Own = slices.DeleteFunc(guess.Own, func(nsid syntax.NSID) bool { return slices.Contains(offered[app], nsid) })
		}
	}
	return &guess, err
}

// A migration is one try of Migrate.
type migration struct {
	store     *Store
	head      record.Position
	rows      int64
	metas     map[record.MetaKey]int64
	holders   map[syntax.Handle]holder
	displaced []record.Key
}

// A holder is an account with a handle, and the time of its last identity event.
type holder struct {
	did syntax.DID
	at  int64
}

// Migrate brings the store to Format. It takes what Choice does. After any error it may be called again.
func (s *Store) Migrate(ctx context.Context, own record.Choice, offered map[string][]syntax.NSID) (err error) {
	m := migration{store: s, metas: map[record.MetaKey]int64{}, holders: map[syntax.Handle]holder{}}
	m.head, _, err = s.Head(ctx)
	from := s.older.Load()
	if err != nil || from == nil {
		return err
	}
	if err := m.step(ctx, Commit{}, *from, migrating); err != nil {
		return err
	}
	choice, err := s.Choice(ctx, own, offered)
	if err != nil {
		return err
	}
	var keys []uint64 // hashes, since a scan may repeat a key
	seed := maphash.MakeSeed()
	only := Selection{Wanted: func(key record.Key) bool {
		keys = append(keys, maphash.Comparable(seed, key))
		return key.Space == record.Actors || key.Space == record.Metadata
	}}
	if err := s.Scan(ctx, only, func(rows []record.Row) error { return m.rewrite(ctx, rows) }); err != nil {
		return err
	}
	slices.Sort(keys)
	m.rows = int64(len(slices.Compact(keys)))
	if err := s.GetEach(ctx, m.head, m.displaced, func(_ []record.Key, rows []record.Row) error { return m.displace(ctx, rows) }); err != nil {
		return err
	}
	return m.step(ctx, m.lastCommit(choice), migrating, strconv.Itoa(Format))
}

func (m *migration) step(ctx context.Context, c Commit, from, to string) error {
	c.After, c.At = m.head, time.Now().UnixMicro()
	entry, err := m.store.commit(ctx, c, from, to)
	m.head = entry.Position
	return err
}

// rewrite stores a page's actors. The first release let several keep one handle; the latest identity event wins it.
func (m *migration) rewrite(ctx context.Context, rows []record.Row) error {
	var actors []record.Row
	for _, row := range rows {
		switch row := row.(type) {
		case record.Meta:
			m.metas[row.Name] = row.Value
		case record.Actor:
			actors = append(actors, row)
			winner := holder{row.DID, row.IdentityStamp.At}
			if loser, shared := m.holders[row.Handle]; shared && row.Handle != "" && loser != winner {
				if cmp.Or(cmp.Compare(loser.at, winner.at), cmp.Compare(loser.did, winner.did)) > 0 {
					winner, loser = loser, winner
				}
				m.displaced = append(m.displaced, record.Actor{DID: loser.did}.Key())
			}
			m.holders[row.Handle] = winner
		}
	}
	return m.step(ctx, Commit{Puts: actors}, migrating, migrating)
}

// displace takes the handles of some actors, who are resolved again in case they were theirs.
func (m *migration) displace(ctx context.Context, rows []record.Row) error {
	for i, row := range rows {
		a, _ := row.(record.Actor)
		a.Handle, a.Task.Identity = "", true
		rows[i] = a
	}
	return m.step(ctx, Commit{Puts: rows}, migrating, migrating)
}

func (m *migration) lastCommit(choice *record.Choice) (c Commit) {
	for name := range m.metas {
		if IsOlderMeta(name) {
			c.Drops = append(c.Drops, record.Meta{Name: name}.Key())
		}
	}
	if choice != nil {
		c.Puts = append(c.Puts, choice.Meta())
	}
	m.rows += int64(len(c.Puts) - len(c.Drops) + 1)
	// The first release did not note which deletes it had forgotten.
	horizon := time.Now().Add(-record.Retention).UnixMicro()
	if began := m.metas[record.Began]; began != 0 && began < horizon {
		c.Puts = append(c.Puts, record.Meta{Name: record.Swept, Value: horizon})
		if _, had := m.metas[record.Swept]; !had {
			m.rows++
		}
	}
	c.Puts = append(c.Puts, record.Meta{Name: record.Rows, Value: m.rows})
	return c
}
