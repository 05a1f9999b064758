package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"
)

// A source is who may answer a read. A hosted Redis gives a plain command to any
// of its replicas, which may be in the past, and a script to the primary.
type source bool

const (
	anyReplica source = false // one command; only for an answer that can be checked
	primary    source = true  // two commands
)

// relayScript runs ARGV[1] with the keys, unless ARGV[2] says that they only choose the node.
const relayScript = `local call = ARGV[2] == '' and {ARGV[1]} or {ARGV[1], unpack(KEYS)}
for i = 3, #ARGV do call[#call + 1] = ARGV[i] end
return redis.pcall(unpack(call))`

// read runs a command on some keys, or on none, and returns its list.
func (r *redisBackend) read(ctx context.Context, from source, command string, keys []string, args ...string) ([]any, error) {
	if from == primary {
		list, err := r.relay(ctx, command, keys, args)
		if !refusesScripts(err) {
			return list, explain(err)
		}
	}
	client := r.client
	if keys == nil {
		var err error
		client, err = r.node(ctx)
		if err != nil {
			return nil, err
		}
	}
	list, err := client.Do(ctx, words([]string{command}, keys, args)...).Slice()
	return list, explain(err)
}

func (r *redisBackend) relay(ctx context.Context, command string, keys, args []string) ([]any, error) {
	opening := []string{command, "keys"}
	if keys == nil {
		keys, opening[1] = []string{r.keys.head}, ""
	}
	list, err := r.client.Eval(ctx, relayScript, keys, words(opening, args)...).Slice()
	if err == nil {
		r.meter.commands.Add(1) // the call inside
	}
	return list, err
}

// refusesScripts is true of a user that may only read, and of a database that takes no
// writes because it is full. The one has no better source, and the other's replicas catch up.
func refusesScripts(err error) bool {
	return replied(err, "NOPERM", "unknown command", capacityExceeded)
}

// node is the server that holds our keys, for commands that name none.
func (r *redisBackend) node(ctx context.Context) (redis.UniversalClient, error) {
	if cluster, ok := r.client.(*redis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, r.keys.head)
	}
	return r.client, nil
}

// words joins lists into the type that go-redis takes.
func words(lists ...[]string) (all []any) {
	for _, list := range lists {
		all = slices.Grow(all, len(list))
		for _, word := range list {
			all = append(all, word)
		}
	}
	return all
}

// texts reads a reply's list of strings, with "" for a nil.
func texts(reply any) []string {
	list, _ := reply.([]any)
	all := make([]string, len(list))
	for i, item := range list {
		all[i], _ = item.(string)
	}
	return all
}

// scanned reads a reply of SCAN or its like.
func scanned(reply any) (cursor string, found []string, ok bool) {
	parts, _ := reply.([]any)
	if len(parts) != 2 {
		return "", nil, false
	}
	return texts(parts)[0], texts(parts[1]), true
}

// iterate follows the cursor of SCAN or its like to its end, a page at a time.
func (r *redisBackend) iterate(ctx context.Context, command string, keys []string, pattern string, visit func([]string) error) error {
	pages := pager{count: namesPage, most: namesPage}
	for cursor := "0"; ; {
		var found []string
		err := pages.fetch(namesPage, func(count int) (int, error) {
			reply, err := r.read(ctx, primary, command, keys, cursor, "MATCH", pattern, "COUNT", strconv.Itoa(count))
			next, page, ok := scanned(reply)
			if !ok {
				return 0, cmp.Or(err, errors.New("Redis gave no cursor for "+command))
			}
			cursor, found = next, page
			return totalBytes(found), nil
		})
		if err == nil && len(found) > 0 {
			err = visit(found)
		}
		if err != nil || cursor == "0" {
			return err
		}
	}
}
