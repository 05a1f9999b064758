package store

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

const capacityExceeded = "capacity quota exceeded"

// advice pairs a part of a Redis error with what it means for the operator.
var advice = []struct{ symptom, meaning string }{
	{"max requests limit exceeded", "the plan's command quota is used up; raise it or wait for the next month"},
	{"max daily request limit exceeded", "the plan's daily command quota is used up; raise it or wait for the next day"},
	{"READONLY", "this Redis is a replica; writers need the primary"},
	{"connection refused", "Redis is away"},
	{"EOF", "Redis hung up"},
}

func explain(err error) error {
	if err == nil {
		return nil
	}
	if strings.Contains(err.Error(), "max request size exceeded") {
		return fmt.Errorf("%w: %w", ErrTooLarge, err)
	}
	if strings.Contains(err.Error(), "WRONGTYPE") {
		return fmt.Errorf("%w: %w", errWrongType, err)
	}
	if strings.Contains(err.Error(), capacityExceeded) || strings.Contains(err.Error(), "OOM command not allowed") {
		return fmt.Errorf("%w; block the accounts that filled it, or raise its maxmemory or its plan's size: %w", ErrFull, err)
	}
	for _, a := range advice {
		if strings.Contains(err.Error(), a.symptom) {
			return fmt.Errorf("%s: %w", a.meaning, err)
		}
	}
	return err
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
