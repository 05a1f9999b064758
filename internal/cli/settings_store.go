package cli

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"

	"github.com/spf13/pflag"

	"endorsed/store"
)

// storeSettings say where the data is.
type storeSettings struct {
	redisURL, dataDir, prefix string
	requireRedis              bool
}

func (s *storeSettings) flags(f *pflag.FlagSet) {
	f.StringVar(&s.redisURL, "redis-url", "", "redis:// or rediss:// `URL` (also REDIS_URL); without one, a file in --data-dir is the store")
	f.StringVar(&s.dataDir, "data-dir", "endorsed-data", "`directory` for the index's files, and for the embedded store if there is no Redis")
	f.StringVar(&s.prefix, "key-prefix", store.DefaultPrefix, "start of every Redis key")
	f.BoolVar(&s.requireRedis, "require-redis", false, "fail instead of using the embedded store")
}

func (s *storeSettings) open() (*store.Store, error) {
	if s.redisURL != "" {
		opened, err := store.OpenRedis(s.redisURL, s.prefix)
		if err != nil {
			return nil, usage("--redis-url (REDIS_URL): %w", err)
		}
		return opened, nil
	}
	if s.requireRedis {
		return nil, usage("--require-redis is set, but --redis-url (REDIS_URL) is empty")
	}
	opened, err := store.OpenFile(s.dataDir)
	if errors.Is(err, store.ErrLocked) {
		return nil, fmt.Errorf("%w; have the daemon do the job with --url, stop it first, or move to Redis", err)
	}
	if err != nil {
		return nil, usage("--data-dir: %w", err)
	}
	return opened, nil
}

// mustExist keeps a verb that only reads from reporting on a store that it has just made.
func (s *storeSettings) mustExist() error {
	if s.redisURL == "" && !s.requireRedis && !store.HasFile(s.dataDir) {
		return usage("there is no store in %s; set --redis-url (REDIS_URL) or --data-dir", s.dataDir)
	}
	return nil
}

// use opens the store for a verb that should fail, not wait, if it is away.
func (s *storeSettings) use(ctx context.Context, do func(*store.Store) error) error {
	opened, err := s.open()
	if err != nil {
		return err
	}
	defer opened.Close()
	if _, _, err := opened.Head(ctx); err != nil {
		return s.blame(err)
	}
	return do(opened)
}

// blame names the setting behind a store that cannot be used.
func (s *storeSettings) blame(err error) error {
	switch {
	case !errors.Is(err, store.ErrUnusable):
		return err
	case s.redisURL != "":
		return fmt.Errorf("--redis-url (REDIS_URL): %w", err)
	}
	return fmt.Errorf("--data-dir: %w", err)
}

// id names the store without giving away where it is.
func (s *storeSettings) id() string {
	place, _ := filepath.Abs(s.dataDir)
	if u, err := url.Parse(s.redisURL); err == nil && s.redisURL != "" {
		place = u.Host + u.Path + " " + s.prefix
	}
	sum := sha256.Sum256([]byte(place))
	return hex.EncodeToString(sum[:4])
}
