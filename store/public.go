package store

import (
	"context"
	"errors"
	"slices"
	"strings"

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

// Cost returns about what a change of a public key adds to a commit.
func Cost(c record.KeyChange) (cost record.Spending) {
	for _, words := range [...]int{len(c.Put) * commands[c.Type].words, len(c.Remove)} {
		cost.Commands += (words + stepValues - 1) / stepValues
	}
	if c.Clear {
		cost.Commands = max(cost.Commands, 1)
	}
	for _, member := range c.Put {
		cost.Bytes += len(member.Name) + len(member.Value) + wordBytes
	}
	cost.Bytes += totalBytes(c.Remove) + wordBytes*len(c.Remove) + 2*(len(c.Name)+2*wordBytes)
	return cost
}

// Dirt is empty unless public keys may be wrong in ways that only reading them all would find. It is what a Commit Cleans.
func (s *Store) Dirt(ctx context.Context) (string, error) {
	if s.redis == nil {
		return "", nil
	}
	values, err := s.redis.mget(ctx, []string{s.redis.keys.dirt})
	return strings.Join(values, ""), err
}

// Dirty reports whether the store had Dirt after this process's last commit. It costs no command.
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
		return 0, errors.New("the embedded store has no public keys")
	}
	count, err := s.redis.client.SCard(ctx, s.redis.keys.public+key.String()).Result()
	return int(count), explain(err)
}
