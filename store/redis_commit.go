package store

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"
)

//go:embed commit.lua
var commitSource string

var commitScript = redis.NewScript(commitSource)

// What commit.lua returns, when that is not 1.
const conflicted, appliedAndRetracted = 0, 2

const (
	// stepValues is the most that a step unpacks. Upstash's Lua may have room for only 5,120.
	stepValues = 1000
	// rowBytes is the most of rows and log entry in a commit, which with setBytes stays under maxReply.
	rowBytes = 8 << 20
	// setBytes is about the most of set changes in one script. One account's return can
	// change any number of sets, so the rest go ahead in scripts of their own.
	// Each refusal halves it, down to leastSetBytes, and each commit undoes one halving.
	setBytes, leastSetBytes = pageBytes / 2, 8 << 10
	// wordBytes is what the protocol adds to a key or a member, with its share of a step.
	wordBytes = 32
)

var errOvertaken = errors.New("another writer committed between the parts of a large change of the sets")

// A script gathers the keys and arguments of commit.lua.
type script struct {
	*redisBackend
	names  []string
	args   []any // go-redis takes no narrower type
	format string
	calls  int64 // that it makes if it applies
}

func (r *redisBackend) script(after, format string, complete bool) *script {
	s := &script{redisBackend: r, format: format, names: []string{r.keys.head, r.keys.format, r.keys.log, r.keys.complete}}
	s.args = []any{after, format, complete}
	if after == "" {
		s.calls++ // its DEL of the log
	}
	return s
}

func (s *script) step(command string, count int, shape string) {
	s.args = append(s.args, command, count, shape)
	s.calls++
}

func (s *script) members(command, key string, members []string) {
	for chunk := range slices.Chunk(members, stepValues) {
		s.step(command, len(chunk), "members")
		s.names = append(s.names, key)
		for _, member := range chunk {
			s.args = append(s.args, member)
		}
	}
}

func (s *script) delete(keys []string) {
	for chunk := range slices.Chunk(keys, stepValues) {
		s.step("DEL", len(chunk), "keys")
		s.names = append(s.names, chunk...)
	}
}

// set cuts from the back, so that the final pairs always land together.
func (s *script) set(keys []string, values [][]byte) {
	const spare = 64 // for the steps and the log entry
	s.args = slices.Grow(s.args, len(values)+spare)
	for len(keys) > 0 {
		count := (len(keys)-1)%(stepValues/2) + 1
		s.step("MSET", count, "pairs")
		s.names = append(s.names, keys[:count]...)
		for _, value := range values[:count] {
			s.args = append(s.args, value)
		}
		keys, values = keys[count:], values[count:]
	}
}

// changeSets comes first. dropsFollow says that the script goes on to delete rows.
func (s *script) changeSets(sets []SetChange, dropsFollow bool) {
	var cleared []string
	adds, removes := false, dropsFollow
	for _, set := range sets {
		if set.Clear {
			cleared = append(cleared, s.keys.sets+set.Subject)
		}
		adds, removes = adds || len(set.Add) > 0, removes || len(set.Remove) > 0
	}
	// Redis holds a script to maxmemory only if its first write is one that can grow.
	if len(cleared) > 0 || removes && !adds {
		s.set([]string{s.keys.format}, [][]byte{[]byte(s.format)})
	}
	s.delete(cleared)
	for _, set := range sets {
		s.members("SADD", s.keys.sets+set.Subject, set.Add)
	}
	for _, set := range sets {
		s.members("SREM", s.keys.sets+set.Subject, set.Remove)
	}
}

// changeRows ends a commit: it moves the head, and logs that.
func (s *script) changeRows(c encodedCommit) {
	s.delete(prefixed(s.keys.rows, c.drops))
	keys := append(prefixed(s.keys.rows, c.keys), s.keys.format, s.keys.head)
	values := append(c.values, []byte(c.stamp.format), []byte(c.stamp.head)) //nolint:gocritic // c is spent
	if c.stamp.cursor != "" {
		keys, values = append(keys, s.keys.cursor), append(values, []byte(c.stamp.cursor))
	}
	if c.complete {
		keys, values = append(keys, s.keys.complete), append(values, []byte("1"))
	}
	s.set(keys, values)
	s.step("XADD", 1, "entry")
	s.args = append(s.args, c.keepFrom, c.stamp.head, c.payload)
}

func (s *script) run(ctx context.Context) error {
	result, err := commitScript.Run(ctx, s.client, s.names, s.args...).Int()
	if err != nil {
		return explain(err)
	}
	s.meter.commands.Add(1) // its MGET
	switch result {
	case conflicted:
		return ErrConflict
	case appliedAndRetracted:
		s.calls++
	}
	s.meter.commands.Add(s.calls)
	return nil
}

func (r *redisBackend) commit(ctx context.Context, c encodedCommit) error {
	if size := c.rowBytes(); size > rowBytes {
		return fmt.Errorf("%w: a commit of %d bytes", ErrTooLarge, size)
	}
	parts := cutSets(c.sets, max(setBytes>>r.refusals.Load(), leastSetBytes))
	for i, sets := range parts {
		err := r.commitPart(ctx, c, sets, i == len(parts)-1, false)
		if errors.Is(err, ErrTooLarge) {
			r.refusals.Add(1)
		}
		if i > 0 && errors.Is(err, ErrConflict) {
			return errOvertaken // a conflict would say that nothing was written
		}
		if err != nil {
			return err
		}
	}
	r.refusals.Store(max(r.refusals.Load()-1, 0))
	return nil
}

// commitPart tries once more if Redis is full and the commit frees memory. It then begins with a delete, of a key
// that never exists. That lets the rest of the script pass maxmemory.
func (r *redisBackend) commitPart(ctx context.Context, c encodedCommit, sets []SetChange, last, pastLimit bool) error {
	s := r.script(c.after, c.format, c.complete && last) // a set may be half written until the last
	if pastLimit {
		s.delete([]string{r.keys.rows})
	}
	s.changeSets(sets, last && len(c.drops) > 0)
	if last {
		s.changeRows(c)
	}
	switch err := s.run(ctx); {
	case !c.frees || !errors.Is(err, ErrFull):
		return err
	case pastLimit:
		return fmt.Errorf("%w, and refuses even a commit that frees memory; raise its limit for a moment, or delete its key %s, and then try again", ErrFull, r.keys.log)
	}
	return r.commitPart(ctx, c, sets, last, true)
}

// cutSets returns one or more parts of about size bytes.
func cutSets(sets []SetChange, size int) (parts [][]SetChange) {
	var part []SetChange
	room := size
	take := func(members []string) (taken, rest []string) {
		count := 0
		for ; count < len(members) && room > 0; count++ {
			room -= len(members[count]) + wordBytes
		}
		return members[:count], members[count:]
	}
	for _, rest := range sets {
		for more := true; more; {
			if room <= 0 {
				parts, part, room = append(parts, part), nil, size
			}
			piece := SetChange{Subject: rest.Subject, Clear: rest.Clear}
			piece.Add, rest.Add = take(rest.Add)
			piece.Remove, rest.Remove = take(rest.Remove)
			room -= 2 * (len(piece.Subject) + wordBytes)
			part = append(part, piece)
			rest.Clear, more = false, len(rest.Add)+len(rest.Remove) > 0
		}
	}
	return append(parts, part)
}
