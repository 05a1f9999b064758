package store

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"endorsed/internal/record"
)

//go:embed commit.lua
var commitSource string

var commitScript = redis.NewScript(commitSource)

const (
	// stepValues is the most that a step unpacks. Upstash's Lua may have room for only 5,120.
	stepValues = 1000
	// rowBytes is the most of rows and log entry in a commit, which with keyBytes stays under maxReply.
	rowBytes = 8 << 20
	// keyBytes is about the most of public keys' changes in one script. One account's reactivation can
	// change any number of keys, so the rest go ahead in scripts of their own.
	// Each refusal halves it, down to leastKeyBytes, and each commit undoes one halving.
	keyBytes, leastKeyBytes = pageBytes, 8 << 10
	// wordBytes is what the protocol adds to a key or a member, with its share of a step.
	wordBytes = 32
	// halfway is in the error of a script that failed after it had changed keys.
	halfway = "(halfway through a commit)"
)

var errOvertaken = errors.New("another writer committed between the parts of a large change of the public keys")

// A script gathers the keys and arguments of commit.lua, which says what the steps are and why they come in this order.
type script struct {
	keys   redisKeys
	format string
	names  []string
	args   []any // go-redis takes no narrower type
	grows  bool  // a step so far can take memory
}

func (r *redisBackend) script(c encodedCommit, token string) *script {
	return &script{
		keys: r.keys, format: c.expected.format, names: []string{r.keys.head, r.keys.format, r.keys.log, r.keys.complete, r.keys.dirty},
		args: []any{c.expected.head, c.expected.format, c.Complete, token, c.Cleans},
	}
}

func (s *script) step(command string, count int, shape string) {
	s.args = append(s.args, command, count, shape)
}

func (s *script) put(c record.KeyChange) {
	for chunk := range slices.Chunk(c.Put, stepValues/commands[c.Type].words) {
		s.step(commands[c.Type].put, len(chunk)*commands[c.Type].words, "public")
		s.names, s.grows = append(s.names, s.keys.public+c.String()), true
		for _, member := range chunk {
			switch c.Type {
			case record.Set:
				s.args = append(s.args, member.Name)
			case record.SortedSet:
				s.args = append(s.args, member.Value, member.Name)
			case record.Hash:
				s.args = append(s.args, member.Name, member.Value)
			}
		}
	}
}

func (s *script) remove(c record.KeyChange) {
	for chunk := range slices.Chunk(c.Remove, stepValues) {
		s.holdToLimit()
		s.step(commands[c.Type].remove, len(chunk), "public")
		s.names = append(s.names, s.keys.public+c.String())
		for _, member := range chunk {
			s.args = append(s.args, member)
		}
	}
}

func (s *script) delete(keys []string) {
	for chunk := range slices.Chunk(keys, stepValues) {
		s.holdToLimit()
		s.step("DEL", len(chunk), "keys")
		s.names = append(s.names, chunk...)
	}
}

// holdToLimit comes before a step that frees memory. Redis holds a script to maxmemory only if its first write is one that can grow.
func (s *script) holdToLimit() {
	if !s.grows {
		s.set([]string{s.keys.format}, [][]byte{[]byte(s.format)})
	}
}

// set cuts from the back, so that the final pairs always land together.
func (s *script) set(keys []string, values [][]byte) {
	s.grows = true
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

// changeKeys clears any number of keys with one command.
func (s *script) changeKeys(changes []record.KeyChange) {
	var cleared []string
	for _, c := range changes {
		if c.Clear {
			cleared = append(cleared, s.keys.public+c.String())
		} else {
			s.put(c)
		}
	}
	s.delete(cleared)
	for _, c := range changes {
		if c.Clear {
			s.put(c)
		}
		s.remove(c)
	}
}

// changeRows ends a commit: it moves the head, and logs that.
func (s *script) changeRows(c encodedCommit) {
	s.delete(prefixed(s.keys.rows, c.dropKeys))
	keys := append(prefixed(s.keys.rows, c.putKeys), s.keys.format, s.keys.head)
	values := append(c.values, []byte(c.stamp.format), []byte(c.stamp.head)) //nolint:gocritic // c is spent
	if c.stamp.cursor != "" {
		keys, values = append(keys, s.keys.cursor), append(values, []byte(c.stamp.cursor))
	}
	s.set(keys, values)
	s.step("XADD", 1, "entry")
	s.args = append(s.args, c.keepFrom, c.stamp.head, c.entry.Payload)
}

func (r *redisBackend) run(ctx context.Context, s *script) (dirty bool, err error) {
	reply, err := commitScript.Run(ctx, r.client, s.names, s.args...).Int64Slice()
	if err != nil {
		return false, explain(err)
	}
	applied, calls, dirty := reply[0] != 0, reply[1], reply[2] != 0
	r.meter.commands.Add(calls)
	if !applied {
		return false, ErrConflict
	}
	return dirty, nil
}

// commit takes one script, unless the public keys' changes are too large for that. The rest of them then go ahead in
// scripts of their own. Each of those sets the dirty flag with its own token, and the last script takes the tokens out.
func (r *redisBackend) commit(ctx context.Context, c encodedCommit) (err error) {
	if size := len(c.entry.Payload) + totalBytes(c.putKeys) + totalBytes(c.values) + totalBytes(c.dropKeys); size > rowBytes {
		return fmt.Errorf("%w: a commit of %d bytes", ErrTooLarge, size)
	}
	var changes []record.KeyChange
	if c.Keys != nil {
		if changes, err = c.Keys(); err != nil {
			return err
		}
	}
	// The script that failed may not have been able to say so, or an audit may have taken its token out too soon.
	c.Dirties = c.Dirties || r.torn.Load()
	parts := cut(changes, max(keyBytes>>r.refusals.Load(), leastKeyBytes))
	for i, part := range parts {
		token := fmt.Sprintf("%s part %d", c.stamp.head, i)
		err := r.commitPart(ctx, c, token, part, i == len(parts)-1, false)
		if err == nil {
			c.Cleans += token + ";"
			continue
		}
		if errors.Is(err, ErrTooLarge) {
			r.refusals.Add(1)
		}
		if i > 0 || replied(err, halfway) {
			r.torn.Store(true)
		}
		if i > 0 && errors.Is(err, ErrConflict) {
			return errOvertaken // a conflict would say that nothing was written
		}
		return err
	}
	r.torn.Store(false)
	r.refusals.Store(max(r.refusals.Load()-1, 0))
	return nil
}

// commitPart tries once more if Redis is full and the commit frees memory. It then begins with a delete, of a key
// that never exists. That lets the rest of the script pass maxmemory.
func (r *redisBackend) commitPart(ctx context.Context, c encodedCommit, token string, changes []record.KeyChange, last, pastLimit bool) error {
	if !last {
		c.Dirties, c.Cleans = true, ""
	}
	s := r.script(c, token)
	if pastLimit {
		s.grows = true
		s.delete([]string{r.keys.rows})
	}
	if c.Dirties {
		s.step("SET", 0, "dirty")
		s.grows = true
	}
	s.changeKeys(changes)
	if last {
		s.changeRows(c)
	}
	dirty, err := r.run(ctx, s)
	switch {
	case err == nil && last:
		r.dirty.Store(dirty)
		return nil
	case !c.Frees || !errors.Is(err, ErrFull):
		return err
	case pastLimit:
		return fmt.Errorf("%w, and refuses even a commit that frees memory; raise its limit for a moment, or delete its key %s, and then try again", ErrFull, r.keys.log)
	}
	return r.commitPart(ctx, c, token, changes, last, true)
}

// CheckScripts reports why commits could not run, without writing anything.
func (s *Store) CheckScripts(ctx context.Context) error {
	if s.redis == nil {
		return nil
	}
	if _, err := s.redis.run(ctx, s.redis.script(encodedCommit{expected: stamp{head: "no such head"}}, "")); !errors.Is(err, ErrConflict) {
		return err
	}
	return nil
}

// These are about the bytes that a script spends on a change's key, and on a member that it puts or removes.
func keyCost(c record.KeyChange) int { return 2 * (len(c.Name) + wordBytes) }
func putCost(m record.Member) int    { return len(m.Name) + len(m.Value) + wordBytes }
func removeCost(member string) int   { return len(member) + wordBytes }

// Cost returns about what a change of a public key adds to a commit. It errs on the high side, as it is for allowances.
func Cost(c record.KeyChange) record.Spending {
	steps := func(words int) int { return (words + stepValues - 1) / stepValues }
	cost := record.Spending{Commands: steps(len(c.Put)*commands[c.Type].words) + steps(len(c.Remove)), Bytes: keyCost(c) + 2*wordBytes}
	if c.Clear {
		cost.Commands = max(cost.Commands, 1)
	}
	for _, member := range c.Put {
		cost.Bytes += putCost(member)
	}
	for _, member := range c.Remove {
		cost.Bytes += removeCost(member)
	}
	return cost
}

// cut returns one or more parts of about size bytes.
func cut(changes []record.KeyChange, size int) (parts [][]record.KeyChange) {
	part := make([]record.KeyChange, 0, len(changes))
	room := size
	for _, rest := range changes {
		for more := true; more; {
			if room <= 0 {
				parts, part, room = append(parts, part), nil, size
			}
			puts, removes := 0, 0
			for ; puts < len(rest.Put) && room > 0; puts++ {
				room -= putCost(rest.Put[puts])
			}
			for ; removes < len(rest.Remove) && room > 0; removes++ {
				room -= removeCost(rest.Remove[removes])
			}
			room -= keyCost(rest)
			part = append(part, record.KeyChange{PublicKey: rest.PublicKey, Clear: rest.Clear, Put: rest.Put[:puts], Remove: rest.Remove[:removes]})
			rest.Clear, rest.Put, rest.Remove = false, rest.Put[puts:], rest.Remove[removes:]
			more = len(rest.Put)+len(rest.Remove) > 0
		}
	}
	return append(parts, part)
}
