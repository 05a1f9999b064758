package store

import (
	"context"
	_ "embed"
	"slices"

	"github.com/redis/go-redis/v9"
)

//go:embed commit.lua
var commitSource string

var commitScript = redis.NewScript(commitSource)

// stepSize keeps a step under the 8,000 values that Lua can unpack.
const stepSize = 3900

// A script gathers the keys and arguments of commit.lua.
type script struct {
	keys  []string
	args  []any // go-redis takes no narrower type
	steps int64
}

func (r *redisBackend) script(after string) *script {
	return &script{keys: []string{r.keys.head, r.keys.format, r.keys.log}, args: []any{after, Format}}
}

func (s *script) step(command string, count int, shape string) {
	s.args = append(s.args, command, count, shape)
	s.steps++
}

func (s *script) members(command, key string, members []string) {
	for chunk := range slices.Chunk(members, stepSize) {
		s.step(command, len(chunk), "members")
		s.keys = append(s.keys, key)
		for _, member := range chunk {
			s.args = append(s.args, member)
		}
	}
}

func (s *script) delete(keys []string) {
	for chunk := range slices.Chunk(keys, stepSize) {
		s.step("DEL", len(chunk), "keys")
		s.keys = append(s.keys, chunk...)
	}
}

// set cuts from the back, so that the final pairs always land together.
func (s *script) set(keys []string, values [][]byte) {
	const spare = 16 // for the steps and the log entry
	s.args = slices.Grow(s.args, len(values)+spare)
	for len(keys) > 0 {
		count := (len(keys)-1)%stepSize + 1
		s.step("MSET", count, "pairs")
		s.keys = append(s.keys, keys[:count]...)
		for _, value := range values[:count] {
			s.args = append(s.args, value)
		}
		keys, values = keys[count:], values[count:]
	}
}

func (r *redisBackend) commit(ctx context.Context, c encodedCommit) error {
	s := r.script(c.after)
	var cleared []string
	adds, removes := false, len(c.drops) > 0
	for _, set := range c.sets {
		if set.Clear {
			cleared = append(cleared, r.keys.sets+set.Subject)
		}
		adds, removes = adds || len(set.Add) > 0, removes || len(set.Remove) > 0
	}
	// Redis holds a script to maxmemory only if its first write is one that can grow.
	if len(cleared) > 0 || removes && !adds {
		s.set([]string{r.keys.format}, [][]byte{[]byte(c.stamp.format)})
	}
	s.delete(cleared)
	for _, set := range c.sets {
		s.members("SADD", r.keys.sets+set.Subject, set.Add)
	}
	for _, set := range c.sets {
		s.members("SREM", r.keys.sets+set.Subject, set.Remove)
	}
	s.delete(prefixed(r.keys.rows, c.drops))

	keys := append(prefixed(r.keys.rows, c.keys), r.keys.format, r.keys.head)
	values := append(c.values, []byte(c.stamp.format), []byte(c.stamp.head)) //nolint:gocritic // c is spent
	if c.stamp.cursor != "" {
		keys, values = append(keys, r.keys.cursor), append(values, []byte(c.stamp.cursor))
	}
	s.set(keys, values)
	s.args = append(s.args, c.keepFrom, c.stamp.head, c.payload)

	applied, err := commitScript.Run(ctx, r.client, s.keys, s.args...).Bool()
	switch {
	case err != nil:
		return explain(err)
	case !applied:
		r.commands.Add(1) // the script's MGET
		return ErrConflict
	case c.after == "":
		s.steps++ // its DEL of the log
	}
	r.commands.Add(s.steps + 2) // and its MGET and XADD
	return nil
}
