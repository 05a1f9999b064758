package store

import (
	"context"
	"errors"
	"hash/maphash"
	"iter"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"endorsed/internal/record"
)

// commands has those of each type of public key, and how many words a member takes in them.
var commands = [...]struct {
	put, remove, scan string
	words             int
}{
	record.Set:       {"SADD", "SREM", "sscan", 1},
	record.SortedSet: {"ZADD", "ZREM", "zscan", 2},
	record.Hash:      {"HSET", "HDEL", "hscan", 2},
}

// DirtyFlag returns the tokens of the dirty flag, for a Commit that Cleans them. There are none
// unless public keys may be wrong in ways that only reading them all would find.
func (s *Store) DirtyFlag(ctx context.Context) (string, error) {
	if s.redis == nil {
		return "", nil
	}
	values, err := s.redis.mget(ctx, []string{s.redis.keys.dirty})
	return strings.Join(values, ""), err
}

// Dirty reports whether the dirty flag was set after this process's last commit. It costs no command.
func (s *Store) Dirty() bool { return s.redis != nil && s.redis.dirty.Load() }

// ScanKeys visits the public keys of some kinds, perhaps more than once.
func (s *Store) ScanKeys(ctx context.Context, kinds []string, visit func(kind, name string)) error {
	// Each scan is billed by the size of the database, so there is just one. Two letters keep the rows from the wire.
	var first, second string
	for _, kind := range kinds {
		first, second = first+kind[:1], second+kind[1:2]
	}
	return s.redis.scanKeys(ctx, s.redis.keys.public, "["+first+"]["+second+"]*", func(keys []string) error {
		for _, key := range keys {
			if kind, name, found := strings.Cut(key, ":"); found && slices.Contains(kinds, kind) {
				visit(kind, name)
			}
		}
		return nil
	})
}

// Count reads the size of a public set, as any other program would.
func (s *Store) Count(ctx context.Context, key record.PublicKey) (int, error) {
	if s.redis == nil {
		return 0, errors.New("the file store has no public keys")
	}
	count, err := s.redis.client.SCard(ctx, s.redis.keys.public+key.String()).Result()
	return int(count), explain(err)
}

const (
	// ScreenKeys is the most keys that one Screen should be given.
	ScreenKeys = stepValues
	// ScreenBytes is about the most of their members.
	ScreenBytes = pageBytes
	// weightBits lets the weights of so many sets add up exactly in a float64.
	weightBits = 40
	// fewKeys are read rather than halved.
	fewKeys = 8
	// driftMembers is about the most that one Drift names.
	driftMembers = 1000
)

// Expected is what a public key must hold.
type Expected struct {
	record.PublicKey
	Members []record.Member
}

// A Screening compares small public keys for few commands.
//
// One command checks a thousand sets or sorted sets, and halving finds those that differ. But no
// command reads many hashes, and a hosted Redis may refuse to read many sets. Those cost a command each.
type Screening struct {
	// Reads is how many keys that exist it may still read for that reason. It passes over the others.
	Reads int
	// NoChecksums has every key read from the primary.
	NoChecksums bool
	// Drifts has what it has found, and Left the keys that need a Compare.
	Drifts []record.Drift
	Left   []record.PublicKey
}

// Screen compares some keys of one type, and adds to found.
func (s *Store) Screen(ctx context.Context, found *Screening, want []Expected) error {
	r := s.redis
	same, err := false, errNoChecksums
	if !found.NoChecksums && want[0].Type != record.Hash {
		same, err = r.sameChecksums(ctx, want)
	}
	if same || err != nil && !errors.Is(err, errNoChecksums) {
		return err
	}
	checksums := err == nil
	existing, err := r.eval(ctx, "return redis.call('EXISTS', unpack(KEYS))", r.names(want)).Int()
	switch {
	case refusesScripts(err):
		return r.readEach(ctx, found, want)
	case err != nil:
		return explain(err)
	case existing == 0:
		for _, key := range want {
			found.compare(key, nil)
		}
		return nil
	case checksums:
		return r.halve(ctx, found, want)
	case existing == len(want) && found.Reads < len(want):
		rand.Shuffle(len(want), func(i, j int) { want[i], want[j] = want[j], want[i] })
		want = want[:max(found.Reads, 0)]
	}
	found.Reads -= len(want)
	return r.readEach(ctx, found, want)
}

func (r *redisBackend) names(keys []Expected) []string {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = r.keys.public + key.String()
	}
	return names
}

// halve takes keys whose checksums differ.
func (r *redisBackend) halve(ctx context.Context, found *Screening, want []Expected) error {
	if len(want) <= fewKeys {
		return r.readEach(ctx, found, want)
	}
	for half := range slices.Chunk(want, (len(want)+1)/2) {
		same, err := r.sameChecksums(ctx, half)
		if err == nil && !same || errors.Is(err, errNoChecksums) {
			err = r.halve(ctx, found, half)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var errNoChecksums = errors.New("the server gives no checksums of these keys")

// sameChecksums checks many keys for the price of one command. ZUNION reads a set as scores of 1, so with
// a random weight for each key, a member's total score is a checksum of the keys that it is in, and of its scores.
func (r *redisBackend) sameChecksums(ctx context.Context, want []Expected) (bool, error) {
	union := redis.ZStore{Keys: r.names(want)}
	expected := map[string]float64{}
	for _, key := range want {
		weight := float64(1 + rand.Int64N(1<<weightBits))
		union.Weights = append(union.Weights, weight)
		for _, member := range key.Members {
			score := 1.0
			if key.Type == record.SortedSet {
				score, _ = strconv.ParseFloat(member.Value, 64)
			}
			expected[member.Name] += float64(weight * score) // the conversion rounds the product, as Redis does
		}
	}
	scores, err := r.client.ZUnionWithScores(ctx, union).Result()
	if err == nil && want[0].Type == record.Set { // ZUNION takes sorted sets too. This returns nothing, and refuses those.
		err = r.client.SDiff(ctx, append([]string{r.keys.rows}, union.Keys...)...).Err()
	}
	if errors.Is(explain(err), ErrTooLarge) {
		return false, nil
	}
	if refused(err) {
		return false, errNoChecksums
	}
	return err == nil && len(scores) == len(expected) && !slices.ContainsFunc(scores, func(z redis.Z) bool {
		member, _ := z.Member.(string)
		score, found := expected[member]
		return !found || z.Score != score
	}), explain(err)
}

// firstPagesScript gives the first page of each key, which is all of most.
const firstPagesScript = `local pages = {}
for i, key in ipairs(KEYS) do pages[i] = redis.pcall(ARGV[1], key, 0, 'COUNT', ARGV[2]) end
return pages`

// readEach costs a command for each key.
func (r *redisBackend) readEach(ctx context.Context, found *Screening, want []Expected) error {
	batches := pager{count: stepValues, most: stepValues}
	for len(want) > 0 {
		var pages []any
		err := batches.fetch(len(want), func(count int) (_ int, err error) {
			pages, err = r.client.Eval(ctx, firstPagesScript, r.names(want[:count]), commands[want[0].Type].scan, namesPage).Slice()
			r.meter.commands.Add(int64(len(pages)))
			if refusesScripts(err) || count == 1 && errors.Is(explain(err), ErrTooLarge) {
				pages, err = make([]any, count), nil
			}
			return 0, explain(err)
		})
		if err != nil {
			return err
		}
		for i, page := range pages {
			if cursor, words, ok := labelledList(page); ok && cursor == "0" {
				found.compare(want[i], words)
			} else {
				found.Left = append(found.Left, want[i].PublicKey)
			}
		}
		want = want[len(pages):]
	}
	return nil
}

func (s *Screening) compare(want Expected, words []string) {
	c := newComparison(want.PublicKey, slices.Values(want.Members), func(drift record.Drift) error {
		s.Drifts = append(s.Drifts, drift)
		return nil
	})
	_, _ = c.see(words), c.end() // they fail only if that function does
}

// Compare reads one key of any size, a page at a time. It tells found how that differs from want, in as many parts as it takes.
func (s *Store) Compare(ctx context.Context, key record.PublicKey, want iter.Seq[record.Member], found func(record.Drift) error) error {
	c := newComparison(key, want, found)
	err := s.redis.iterate(ctx, commands[key.Type].scan, []string{s.redis.keys.public + key.String()}, "*", c.see)
	c.drift.WrongType = errors.Is(err, errWrongType)
	if err != nil && !c.drift.WrongType {
		return err
	}
	return c.end()
}

// A comparison is of one key. It keeps only a hash of each member that it expects, since a label may be on a million records.
type comparison struct {
	want   iter.Seq[record.Member]
	found  func(record.Drift) error
	seed   maphash.Seed
	hashes []uint64 // sorted
	seen   []bool
	drift  record.Drift // not yet told
}

func newComparison(key record.PublicKey, want iter.Seq[record.Member], found func(record.Drift) error) *comparison {
	c := &comparison{want: want, found: found, seed: maphash.MakeSeed(), drift: record.Drift{PublicKey: key}}
	for member := range want {
		c.hashes = append(c.hashes, c.hash(member))
	}
	slices.Sort(c.hashes)
	c.seen = make([]bool, len(c.hashes))
	return c
}

func (c *comparison) hash(member record.Member) uint64 {
	if c.drift.Type == record.SortedSet { // servers spell a score in several ways
		score, _ := strconv.ParseFloat(member.Value, 64)
		member.Value = strconv.FormatFloat(score, 'b', -1, 64)
	}
	return maphash.Comparable(c.seed, member)
}

// see takes a page of a scan.
func (c *comparison) see(words []string) error {
	for pair := range slices.Chunk(words, commands[c.drift.Type].words) {
		member := record.Member{Name: pair[0]}
		if len(pair) > 1 {
			member.Value = pair[1]
		}
		if i, expected := slices.BinarySearch(c.hashes, c.hash(member)); expected {
			c.seen[i] = true
		} else {
			c.drift.Extra = append(c.drift.Extra, member.Name)
		}
	}
	return c.tell(driftMembers)
}

func (c *comparison) end() error {
	for member := range c.want {
		if i, expected := slices.BinarySearch(c.hashes, c.hash(member)); expected && !c.seen[i] {
			c.drift.Missing = append(c.drift.Missing, strings.Clone(member.Name))
		}
		if err := c.tell(driftMembers); err != nil {
			return err
		}
	}
	return c.tell(1)
}

// tell hands on the drift so far, if it has at least so many members.
func (c *comparison) tell(least int) error {
	drift := c.drift
	if len(drift.Missing)+len(drift.Extra) < least && (least > 1 || !drift.WrongType) {
		return nil
	}
	c.drift = record.Drift{PublicKey: drift.PublicKey}
	return c.found(drift)
}
