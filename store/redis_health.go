package store

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"endorsed/internal/record"
)

const capacityExceeded = "capacity quota exceeded"

// advice pairs a part of an error's text with what it means for the operator.
var advice = []struct{ symptom, meaning string }{
	{"max requests limit exceeded", "Redis's monthly command quota is used up; raise it or wait for the next month"},
	{"max daily request limit exceeded", "Redis's daily command quota is used up; raise it or wait for the next day"},
	{"READONLY", "Redis is a replica; writers need the primary"},
	{"LOADING", "Redis is starting"},
	{"MISCONF", "Redis cannot write to its disk"},
	{"connection refused", "Redis is away"},
	{"no such host", "Redis is away"},
	{"i/o timeout", silent},
	{"connection reset", "Redis hung up"},
	{"EOF", "Redis hung up"},
}

const (
	silent = "Redis does not answer; check that it is running and can be reached"
	full   = "Redis is full; block the accounts that filled it, or raise its maxmemory or its plan's size"
)

// A plainError leaves out the text of its causes, such as the line of a script, which would tell an operator nothing.
type plainError struct {
	text   string
	causes []error
}

func (e *plainError) Error() string   { return e.text }
func (e *plainError) Unwrap() []error { return e.causes }

// explain turns an error of go-redis into one that callers can test and an operator can read.
func explain(err error) error {
	switch {
	case err == nil:
		return nil
	case replied(err, "max request size exceeded"):
		return fmt.Errorf("%w: %w", ErrTooLarge, err)
	case replied(err, "WRONGTYPE"):
		return fmt.Errorf("%w: %w", errWrongType, err)
	case replied(err, capacityExceeded, "OOM command not allowed"):
		return &plainError{full, []error{ErrFull, err}}
	}
	for _, a := range advice {
		if strings.Contains(err.Error(), a.symptom) {
			return fmt.Errorf("%s: %w", a.meaning, err)
		}
	}
	return err
}

// refused reports whether err is a reply of the server's, and not a failure to reach it.
func refused(err error) bool { return errors.As(err, new(redis.Error)) }

// replied reports whether err is a reply of the server's that has one of some texts.
func replied(err error, texts ...string) bool {
	reply, ok := errors.AsType[redis.Error](err)
	return ok && slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(reply.Error(), text) })
}

// Ping fails only if Redis keeps silent until ctx's deadline. Any other fault shows at once to whoever
// waits on the log. PING is not billed.
func (s *Store) Ping(ctx context.Context) error {
	if s.redis == nil {
		return nil
	}
	node, err := s.redis.node(ctx)
	if err == nil {
		err = node.Ping(ctx).Err()
	}
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		return &plainError{silent, []error{err}}
	}
	return nil
}

// explainFirstContact tells a wrong URL from a server that is away.
func (r *redisBackend) explainFirstContact(ctx context.Context, err error) error {
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || strings.Contains(err.Error(), "can't parse")
	single, isSingle := r.client.(*redis.Client)
	switch {
	case isSingle && (redis.HasErrorPrefix(err, "MOVED") || redis.HasErrorPrefix(err, "CROSSSLOT")):
		return fmt.Errorf("%w: this Redis is a cluster; add cluster=true to its URL", ErrUnusable)
	case redis.HasErrorPrefix(err, "unknown command"):
		return fmt.Errorf("%w: this server holds no keys; if it is a Sentinel, add master_name=NAME to its URL", ErrUnusable)
	case redis.IsAuthError(err):
		return fmt.Errorf("%w: Redis refused the user or password in its URL: %w", ErrUnusable, err)
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return fmt.Errorf("%w: %w (SSL_CERT_FILE names a private authority)", ErrUnusable, err)
	case errors.As(err, new(tls.RecordHeaderError)):
		return fmt.Errorf("%w: Redis does not speak TLS; use redis:// in place of rediss://", ErrUnusable)
	case hungUp && isSingle && r.url.Scheme == "redis" && !r.url.Query().Has("master_name") && speaksTLS(ctx, single.Options().Addr):
		return fmt.Errorf("%w: Redis at %s speaks only TLS; use rediss:// in place of redis://", ErrUnusable, single.Options().Addr)
	}
	return err
}

func speaksTLS(ctx context.Context, address string) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	conn, err := new(tls.Dialer).DialContext(ctx, "tcp", address)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil || errors.As(err, new(*tls.CertificateVerificationError))
}

// Eviction returns Redis's eviction policy if it may drop keys, and "" otherwise.
func (s *Store) Eviction(ctx context.Context) (string, error) {
	if s.redis == nil {
		return "", nil
	}
	info, err := s.redis.info(ctx)
	if policy := info["maxmemory_policy"]; policy != "noeviction" {
		return policy, err
	}
	return "", nil
}

// size prefers the figure that Upstash bills by. Its used_memory leaves out what is on disk.
func (r *redisBackend) size(ctx context.Context) (int64, error) {
	info, err := r.info(ctx)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(cmp.Or(info["total_data_size"], info["used_memory"]), 10, 64)
}

// runID names the server's process. It is empty if the server does not tell, as Upstash does not.
func (r *redisBackend) runID(ctx context.Context) (string, error) {
	info, err := r.info(ctx, "server")
	if refused(err) {
		return "", nil
	}
	return info["run_id"], err
}

func (r *redisBackend) info(ctx context.Context, sections ...string) (map[string]string, error) {
	node, err := r.node(ctx)
	if err != nil {
		return nil, err
	}
	text, err := node.Info(ctx, sections...).Result()
	fields := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		fields[name] = value
	}
	return fields, explain(err)
}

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

// FindLoss is Shortfall, and also sets the figures that SignsOfLoss goes by. That will
// not show the evictions so far again, so FindLoss reports whether there were any.
func (s *Store) FindLoss(ctx context.Context) (loss record.Loss, evicted bool, err error) {
	loss, err = s.shortfall(ctx, func(rows int64) {
		now := s.redis.takeCensus(ctx, rows)
		s.redis.census, evicted = now, evicted || now.evicted > s.redis.census.evicted
	})
	return loss, evicted, err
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

// countOnce compares a count with the stored number from before and after it.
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
	if err != nil || missing <= 0 && after[record.Rows].Value != 0 { // the number may be among the rows that are gone
		return none, err
	}
	return record.Loss{Rows: missing, Since: after[record.Lost].Value}, nil
}

// countScript keeps the keys from the wire.
const countScript = `local page = redis.call('SCAN', ARGV[1], 'MATCH', ARGV[2], 'COUNT', ARGV[3])
return {page[1], #page[2]}`

func (r *redisBackend) countRows(ctx context.Context) (count int64, err error) {
	for cursor := "0"; ; {
		reply, err := r.eval(ctx, countScript, []string{r.keys.head}, cursor, globEscaper.Replace(r.keys.rows)+"*", namesPage).Slice()
		if err != nil || len(reply) != 2 {
			return 0, cmp.Or(explain(err), errors.New("the count of rows gave no cursor"))
		}
		found, _ := reply[1].(int64)
		cursor, count = texts(reply)[0], count+found
		if cursor == "0" {
			return count, nil
		}
	}
}
