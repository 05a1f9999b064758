package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"

	"endorsed/internal/ingest"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/store"
)

// storeSettings say where the data is.
type storeSettings struct {
	redisURL, dataDir, prefix string
	requireRedis              bool
}

func (s *storeSettings) flags(f *pflag.FlagSet) {
	f.StringVar(&s.redisURL, "redis-url", "", "redis:// or rediss:// `URL` (also REDIS_URL); without one, a file in --data-dir is the store")
	f.StringVar(&s.dataDir, "data-dir", "endorsed-data", "`directory` of the embedded store")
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
		return nil, fmt.Errorf("%w; stop it first, use its admin routes, or move to Redis", err)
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

// catalogSettings say what is indexed.
type catalogSettings struct{ lexicons, semblePrefix string }

func (c *catalogSettings) flags(f *pflag.FlagSet) {
	f.StringVar(&c.lexicons, "lexicons", "", "`directory` of lexicons that add or replace collections")
	f.StringVar(&c.semblePrefix, "semble-prefix", record.SemblePrefix, "start of Semble's NSIDs, such as "+record.SemblePrefix+".dev")
}

func (c *catalogSettings) catalog() (*record.Catalog, error) {
	catalog, err := record.NewCatalog(c.lexicons, c.semblePrefix)
	if err != nil {
		return nil, usage("--%w", err)
	}
	return catalog, nil
}

// nodeSettings are those of every verb that loads the index.
type nodeSettings struct {
	storeSettings
	catalogSettings
	limits   ingest.Limits
	patience time.Duration // if not usualPatience
}

// usualPatience outlasts a failover, and keeps cron's runs from piling up.
const usualPatience = time.Minute

func (n *nodeSettings) flags(f *pflag.FlagSet) {
	n.storeSettings.flags(f)
	n.catalogSettings.flags(f)
	f.IntVar(&n.limits.Records, "author-max-records", ingest.DefaultLimits.Records, "most records of one author; 0 for no limit")
	f.IntVar(&n.limits.Bytes, "author-max-bytes", ingest.DefaultLimits.Bytes, "most bytes of one author's records; 0 for no limit")
	f.IntVar(&n.limits.Commands, "author-max-commands", ingest.DefaultLimits.Commands,
		"most Redis commands that one author's live events may cause in a month; 0 for no limit")
}

func (n *nodeSettings) config() (node.Config, error) {
	if min(n.limits.Records, n.limits.Bytes, n.limits.Commands) < 0 {
		return node.Config{}, usage("the --author-max limits cannot be negative")
	}
	catalog, err := n.catalog()
	return node.Config{Catalog: catalog, Limits: n.limits}, err
}

// run loads a node, calls work and stores what work has queued. A node waits for
// its store for ever, so run gives up in its place.
func (n *nodeSettings) run(ctx context.Context, work func(context.Context, *node.Node) error) error {
	config, err := n.config()
	if err != nil {
		return err
	}
	return n.use(ctx, func(s *store.Store) error {
		loaded := node.Open(s, config)
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		go func() { cancel(watch(ctx, loaded, cmp.Or(n.patience, usualPatience))) }()
		if err := loaded.Run(ctx, func(ctx context.Context) error { return work(ctx, loaded) }); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		return nil
	})
}

// watch returns when ctx ends, or with the reason why a node has waited past patience.
func watch(ctx context.Context, n *node.Node, patience time.Duration) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(patience / 10):
		}
		if status := n.Status(); status.Reason != "" && time.Since(status.Since) > patience {
			return fmt.Errorf("gave up after waiting for %s: %s", patience, status.Reason)
		}
	}
}
