package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"endorsed/internal/record"
)

// A source is who may answer a read. A hosted Redis gives a plain command to any of its replicas, which
// may be in the past, and a script to the primary. So the head, keys and rows are read in scripts. Pages
// of the log and checksums are read plainly, since a position or the index shows when they are stale.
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
		routing, opening := keys, []string{command, "keys"}
		if keys == nil {
			routing, opening[1] = []string{r.keys.head}, ""
		}
		if list, err := r.eval(ctx, relayScript, routing, words(opening, args)...).Slice(); !refusesScripts(err) {
			return list, explain(err)
		}
	}
	client := r.client
	if keys == nil {
		var err error
		if client, err = r.node(ctx); err != nil {
			return nil, err
		}
	}
	list, err := client.Do(ctx, words([]string{command}, keys, args)...).Slice()
	return list, explain(err)
}

// eval runs a script that makes one call, which is billed too.
func (r *redisBackend) eval(ctx context.Context, script string, keys []string, args ...any) *redis.Cmd {
	reply := r.client.Eval(ctx, script, keys, args...)
	if reply.Err() == nil {
		r.meter.commands.Add(1)
	}
	return reply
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

// labelledList reads a string and a list: the cursor and the page of a SCAN, or the ID and the fields of a log entry.
func labelledList(reply any) (label string, list []string, ok bool) {
	parts, _ := reply.([]any)
	if len(parts) != 2 {
		return "", nil, false
	}
	return texts(parts)[0], texts(parts[1]), true
}

// A pager asks for as many items as make pageBytes, going by the reply before: Redis
// does not say how large a value is without billing a command for it.
type pager struct{ count, most int }

// fetch calls read for up to limit items, and again for fewer while the reply is too large.
func (p *pager) fetch(limit int, read func(count int) (bytes int, err error)) error {
	const shrink, grow = 4, 10
	for {
		count := min(p.count, limit)
		bytes, err := read(count)
		if errors.Is(err, ErrTooLarge) && count > 1 {
			p.count = max(count/shrink, 1)
			continue
		}
		fitting := count * pageBytes / max(bytes, 1)
		p.count = max(min(fitting, p.count*grow, p.most), 1)
		return err
	}
}

// each visits the keys in order, with the values that fetch gives for a page of them.
func (p *pager) each(keys []string, visit visitor, fetch func(keys []string) ([]string, error)) error {
	read := func(keys []string) (values []string, err error) {
		err = p.fetch(len(keys), func(count int) (_ int, err error) {
			values, err = fetch(keys[:count])
			return totalBytes(values), err
		})
		return values, err
	}
	return eachPage(keys, read, visit)
}

func (r *redisBackend) stamp(ctx context.Context) (stamp, error) {
	values, err := r.mget(ctx, []string{r.keys.format, r.keys.head, r.keys.cursor})
	if err != nil {
		return stamp{}, r.explainFirstContact(ctx, err)
	}
	return stamp{values[0], values[1], values[2]}, nil
}

func (r *redisBackend) mget(ctx context.Context, keys []string) ([]string, error) {
	values, err := r.read(ctx, primary, "mget", keys)
	return texts(values), err
}

const (
	// A read takes up to rowsPage rows, or namesPage keys or members.
	rowsPage, namesPage = 1000, 10_000
	// firstRows is for rows of unknown size. Redis builds a reply whole, even one that is then refused.
	firstRows = 100
)

// get reads the head with the rows, since a user that may run no script cannot choose who answers.
func (r *redisBackend) get(ctx context.Context, since record.Position, keys []string, visit visitor) error {
	rows := pager{count: firstRows, most: rowsPage}
	return rows.each(keys, visit, func(keys []string) ([]string, error) {
		values, err := r.mget(ctx, append(prefixed(r.keys.rows, keys), r.keys.head))
		if err != nil {
			return nil, err
		}
		if head, _ := record.ParsePosition(values[len(keys)]); head.Offset < since.Offset {
			return nil, fmt.Errorf("the server that answered is behind: it is at %s, not yet at %s", head, since)
		}
		return values[:len(keys)], nil
	})
}

const headersScript = `local values = redis.call('MGET', unpack(KEYS))
for i = 1, #values do values[i] = values[i] and string.match(values[i], '^[^\n]*') end
return values`

// headers is mget for the first line of each value.
func (r *redisBackend) headers(ctx context.Context, keys []string) ([]string, error) {
	values, err := r.eval(ctx, headersScript, keys).Slice()
	if refusesScripts(err) {
		return r.mget(ctx, keys)
	}
	return texts(values), explain(err)
}

// scan fetches each page while visit works on the one before, which hides the network's delay from a load.
func (r *redisBackend) scan(ctx context.Context, wanted func(string) bool, headers bool, visit visitor) error {
	var visiting errgroup.Group
	handOver := func(keys, values []string) error {
		err := visiting.Wait()
		if err == nil {
			visiting.Go(func() error { return visit(keys, values) })
		}
		return err
	}
	rows, read := pager{count: firstRows, most: rowsPage}, r.mget
	if headers {
		rows.most, read = firstRows, r.headers
	}
	fetch := func(keys []string) ([]string, error) { return read(ctx, prefixed(r.keys.rows, keys)) }
	var pending []string // the wanted keys wait to make full pages, since each fetch is billed
	err := r.scanKeys(ctx, r.keys.rows, "*", func(found []string) error {
		pending = append(pending, slices.DeleteFunc(found, func(key string) bool { return !wanted(key) })...)
		full := pending[:len(pending)/rowsPage*rowsPage]
		pending = pending[len(full):]
		return rows.each(full, handOver, fetch)
	})
	if err == nil {
		err = rows.each(pending, handOver, fetch)
	}
	return cmp.Or(visiting.Wait(), err)
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

// scanKeys visits the keys under a prefix that go on to match a pattern, without the prefix.
//
// A cursor means something only to the process that gave it. After a restart or a failover
// the client reconnects unasked, and the old cursor skips keys in silence. So the scan is
// repeated until one process has served all of it.
func (r *redisBackend) scanKeys(ctx context.Context, prefix, pattern string, visit func([]string) error) error {
	first, err := r.runID(ctx)
	if err != nil {
		return err
	}
	err = r.iterate(ctx, "scan", nil, globEscaper.Replace(prefix)+pattern, func(keys []string) error {
		for i, key := range keys {
			keys[i] = key[len(prefix):]
		}
		return visit(keys)
	})
	if err != nil {
		return err
	}
	last, err := r.runID(ctx)
	if err != nil || last == first {
		return err
	}
	return r.scanKeys(ctx, prefix, pattern, visit)
}

// iterate follows the cursor of SCAN or its like to its end, a page at a time.
func (r *redisBackend) iterate(ctx context.Context, command string, keys []string, pattern string, visit func([]string) error) error {
	pages := pager{count: namesPage, most: namesPage}
	for cursor := "0"; ; {
		var found []string
		err := pages.fetch(namesPage, func(count int) (int, error) {
			reply, err := r.read(ctx, primary, command, keys, cursor, "MATCH", pattern, "COUNT", strconv.Itoa(count))
			next, page, ok := labelledList(reply)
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

// log can bound a page exactly, since an ID counts bytes. If the page is empty, the next
// entry is further on or the replica has yet to hear of it, and the primary is asked for that one.
func (r *redisBackend) log(ctx context.Context, from record.Position, limit int) (entries []Entry, err error) {
	if limit > 1 {
		end := strconv.FormatUint(from.Offset+pageBytes, 10)
		pages := pager{count: limit, most: limit}
		err = pages.fetch(limit, func(count int) (_ int, err error) {
			entries, err = r.logRange(ctx, anyReplica, from.String(), end, count)
			return 0, err
		})
	}
	if err != nil || len(entries) > 0 {
		return entries, err
	}
	return r.logRange(ctx, primary, from.String(), "+", 1)
}

func (r *redisBackend) logRange(ctx context.Context, from source, first, last string, count int) ([]Entry, error) {
	messages, err := r.read(ctx, from, "xrange", []string{r.keys.log}, first, last, "COUNT", strconv.Itoa(count))
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(messages))
	for i, message := range messages {
		id, field, ok := labelledList(message)
		if !ok {
			return nil, errors.New("the change log has an entry of an unknown form")
		}
		if entries[i].Position, err = record.ParsePosition(id); err != nil {
			return nil, err
		}
		if len(field) == 2 { // its name and its value
			entries[i].Payload = field[1]
		}
	}
	return entries, nil
}

func (r *redisBackend) await(ctx context.Context, after record.Position, wait time.Duration) ([]Entry, error) {
	if wait <= 0 {
		return r.log(ctx, after.Next(), awaitLimit)
	}
	streams, err := r.watch(context.WithValue(ctx, awaitedAfter{}, after), &redis.XReadArgs{Streams: []string{r.keys.log, after.String()}, Count: awaitLimit, Block: wait})
	if errors.Is(err, ErrTooLarge) {
		return r.log(ctx, after.Next(), awaitLimit)
	}
	if len(streams) == 0 {
		return nil, err
	}
	entries := make([]Entry, len(streams[0].Messages))
	for i, message := range streams[0].Messages {
		entries[i].Payload, _ = message.Values["commit"].(string)
		if entries[i].Position, err = record.ParsePosition(message.ID); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// watch is a blocking read. It has a client to itself, since only closing the client cancels it. That client
// never retries: the server that answers after a lost connection may have gone back, and the caller has to look.
func (r *redisBackend) watch(ctx context.Context, args *redis.XReadArgs) ([]redis.XStream, error) {
	watcher := r.watcher.Swap(nil)
	if watcher == nil {
		client, err := newClient(r.url, r.meter, r.checkAwaited)
		if err != nil {
			return nil, err
		}
		watcher = &client
	}
	client := *watcher
	stop := context.AfterFunc(ctx, func() { _ = client.Close() })
	streams, err := client.XRead(ctx, args).Result()
	switch {
	case !stop():
		return nil, ctx.Err()
	case err == nil || errors.Is(err, redis.Nil):
		r.keepWatcher(&client)
		time.AfterFunc(idleTime, func() {
			if unused := r.watcher.CompareAndSwap(&client, nil); unused {
				_ = client.Close()
			}
		})
		return streams, nil
	}
	_ = client.Close()
	return nil, explain(err)
}

// awaitedAfter is the key under which a watch's context has its position.
type awaitedAfter struct{}

// checkAwaited vets each new connection of a watch. go-redis silently replaces one that closed between two
// reads, and on a server that has gone back meanwhile a read would wait for entries beyond the end of the log.
func (r *redisBackend) checkAwaited(ctx context.Context, _ *redis.Conn) error {
	after, _ := ctx.Value(awaitedAfter{}).(record.Position)
	if after == (record.Position{}) {
		return nil
	}
	stamp, err := r.stamp(ctx)
	if head, _ := record.ParsePosition(stamp.head); err == nil && after.LostAt(head) { // no head is the zero one
		return errors.New("the store has lost the commit that its log was being read from")
	}
	return err
}

func (r *redisBackend) keepWatcher(client *redis.UniversalClient) {
	if old := r.watcher.Swap(client); old != nil {
		_ = (*old).Close()
	}
}
