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

const silent = "Redis does not answer; check that it is running and can be reached"

// A fullError is ErrFull. Its text leaves out the server's own, which names a line of a script.
type fullError struct{ reply error }

func (fullError) Error() string {
	return ErrFull.Error() + "; block the accounts that filled it, or raise its maxmemory or its plan's size"
}

func (e fullError) Unwrap() []error { return []error{ErrFull, e.reply} }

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
		return fullError{err}
	}
	for _, a := range advice {
		if strings.Contains(err.Error(), a.symptom) {
			return fmt.Errorf("%s: %w", a.meaning, err)
		}
	}
	return err
}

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
		return errors.New(silent)
	}
	return nil
}

// explainFirstContact tells a wrong URL from a server that is away.
func (r *redisBackend) explainFirstContact(ctx context.Context, err error) error {
	var (
		notTLS    tls.RecordHeaderError
		untrusted *tls.CertificateVerificationError
	)
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || strings.Contains(err.Error(), "can't parse")
	_, cluster := r.client.(*redis.ClusterClient)
	switch {
	case !cluster && (redis.HasErrorPrefix(err, "MOVED") || redis.HasErrorPrefix(err, "CROSSSLOT")):
		return fmt.Errorf("%w: this Redis is a cluster; add cluster=true to its URL", ErrUnusable)
	case redis.HasErrorPrefix(err, "unknown command"):
		return fmt.Errorf("%w: this server holds no keys; if it is a Sentinel, add master_name=NAME to its URL", ErrUnusable)
	case redis.IsAuthError(err):
		return fmt.Errorf("%w: Redis refused the user or password in its URL: %w", ErrUnusable, err)
	case errors.As(err, &untrusted):
		return fmt.Errorf("%w: %w (SSL_CERT_FILE names a private authority)", ErrUnusable, err)
	case errors.As(err, &notTLS):
		return fmt.Errorf("%w: Redis does not speak TLS; use redis:// in place of rediss://", ErrUnusable)
	case hungUp && r.plain != "" && speaksTLS(ctx, r.plain):
		return fmt.Errorf("%w: Redis at %s speaks only TLS; use rediss:// in place of redis://", ErrUnusable, r.plain)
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
	var untrusted *tls.CertificateVerificationError
	return err == nil || errors.As(err, &untrusted)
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
	if _, refused := errors.AsType[redis.Error](err); refused {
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

// CheckScripts reports why commits could not run, without writing anything.
func (s *Store) CheckScripts(ctx context.Context) error {
	if s.redis == nil {
		return nil
	}
	_, err := s.redis.script(encodedCommit{after: "no such head"}).run(ctx)
	if errors.Is(err, ErrConflict) {
		return nil
	}
	return err
}
