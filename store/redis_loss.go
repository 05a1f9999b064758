package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"endorsed/internal/record"
)

// These metadata rows have the time at which a writer last found the store empty, or with older data than it had.
const (
	Emptied  record.MetaKey = "emptied"
	WentBack record.MetaKey = "went back"
)

// A Redis that evicts keys tells nobody. So each commit notes how many rows there should be, and
// FindLoss counts them. That is billed by the size of the database, so a running daemon
// first looks at the figures of INFO, which are free but cannot tell our keys from others'.

// A census is those figures. spare counts the keys that never expire, less our rows.
type census struct{ evicted, spare int64 }

func (r *redisBackend) takeCensus(ctx context.Context, rows int64) census {
	stats, _ := r.info(ctx, "stats") // a server that tells nothing seems to lose each new row, and so is counted
	keyspace, _ := r.info(ctx, "keyspace")
	c := census{spare: -rows}
	c.evicted, _ = strconv.ParseInt(stats["evicted_keys"], 10, 64)
	for name, figures := range keyspace {
		var keys, expiring int64
		if _, err := fmt.Sscanf(figures, "keys=%d,expires=%d", &keys, &expiring); err == nil && strings.HasPrefix(name, "db") {
			c.spare += keys - expiring
		}
	}
	return c
}

// SignsOfLoss reports whether Redis has evicted any key since the last FindLoss, and whether
// it has fewer than a store of so many rows should. The two must not be called at once.
func (s *Store) SignsOfLoss(ctx context.Context, rows int64) (evicted, fewer bool) {
	if s.redis == nil {
		return false, false
	}
	last, now := &s.redis.census, s.redis.takeCensus(ctx, rows)
	last.spare = max(last.spare, now.spare)
	return now.evicted > last.evicted, now.spare < last.spare
}

// FindLoss is Shortfall, and also sets the figures that SignsOfLoss goes by.
func (s *Store) FindLoss(ctx context.Context) (record.Loss, error) {
	return s.shortfall(ctx, func(rows int64) { s.redis.census = s.redis.takeCensus(ctx, rows) })
}

// Shortfall returns the zero Loss if the store has all its rows. It may be called at any time.
func (s *Store) Shortfall(ctx context.Context) (record.Loss, error) {
	return s.shortfall(ctx, func(int64) {})
}

// shortfall calls counting before each count. A count is no snapshot, so a loss must show twice.
func (s *Store) shortfall(ctx context.Context, counting func(rows int64)) (record.Loss, error) {
	if s.redis == nil || s.Older() {
		return record.Loss{}, nil
	}
	loss, err := s.countOnce(ctx, counting)
	if loss != (record.Loss{}) {
		return s.countOnce(ctx, counting)
	}
	if refusesScripts(err) {
		return loss, nil // such a process cannot write either
	}
	return loss, err
}

// countOnce holds a count against the marks from before and after it.
func (s *Store) countOnce(ctx context.Context, counting func(rows int64)) (none record.Loss, err error) {
	before, err := s.Metadata(ctx, record.Rows)
	if err != nil {
		return none, err
	}
	counting(before[record.Rows].Value)
	found, err := s.redis.countRows(ctx)
	if err != nil || found == before[record.Rows].Value {
		return none, err
	}
	after, err := s.Metadata(ctx, record.Rows, record.Lost)
	missing := min(before[record.Rows].Value, after[record.Rows].Value) - found
	if err != nil || missing <= 0 && after[record.Rows].Value != 0 { // the mark may be among the rows that are gone
		return none, err
	}
	return record.Loss{Rows: missing, Since: after[record.Lost].Value}, nil
}

// countScript keeps the keys from the wire.
const countScript = `local page = redis.call('SCAN', ARGV[1], 'MATCH', ARGV[2], 'COUNT', ARGV[3])
return {page[1], #page[2]}`

func (r *redisBackend) countRows(ctx context.Context) (count int64, err error) {
	for cursor := "0"; ; {
		reply, err := r.client.Eval(ctx, countScript, []string{r.keys.head}, cursor, globEscaper.Replace(r.keys.rows)+"*", namesPage).Slice()
		if err != nil || len(reply) != 2 {
			return 0, cmp.Or(explain(err), errors.New("the count of rows gave no cursor"))
		}
		r.meter.commands.Add(1) // the call inside
		found, _ := reply[1].(int64)
		cursor, count = texts(reply)[0], count+found
		if cursor == "0" {
			return count, nil
		}
	}
}
