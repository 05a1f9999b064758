package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"endorsed/backfill"
	"endorsed/internal/app"
	"endorsed/internal/apps"
	"endorsed/internal/apps/semble"
	"endorsed/internal/node"
	"endorsed/internal/node/backup"
	"endorsed/internal/record"
	"endorsed/store"
)

// patience is how long a command waits for a store or a daemon. It outlasts a failover, and keeps cron's runs from piling up.
const patience = time.Minute

// runNode loads the index, calls work and stores what work has queued. The store's own choice
// of apps fills in for flags that were not given.
func (s *settings) runNode(ctx context.Context, config node.Config, work func(context.Context, *node.Node) error) error {
	if err := s.selectApps(); err != nil {
		return err
	}
	return s.withStore(ctx, func(opened *store.Store) error {
		stored, err := s.storedChoice(ctx, opened)
		if err == nil && stored != nil {
			err = s.adopt(*stored)
		} else if s.exported != nil {
			_ = s.adopt(*s.exported) // or else the flags stand
		}
		if err != nil {
			return err
		}
		n, err := s.openNode(opened, config)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		go func() { cancel(giveUp(ctx, n, s.patience)) }()
		if err := n.Run(ctx, func(ctx context.Context) error { return work(ctx, n) }); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		return nil
	})
}

func (s *settings) openNode(opened *store.Store, config node.Config) (*node.Node, error) {
	config.Catalog, config.Limits, config.StoreID = s.selected.Catalog, s.limits, s.storeID()
	config.CacheDir = cmp.Or(s.cacheDir, filepath.Join(s.dataDir, "cache"))
	n, err := node.Open(opened, config)
	if err != nil {
		return nil, usage("%w; name a folder that can be written with --cache-dir or --data-dir", err)
	}
	return n, nil
}

// giveUp returns when ctx ends, or once a node has waited for too long. The node itself would wait for its store for ever.
func giveUp(ctx context.Context, n *node.Node, patience time.Duration) error {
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

// once fails work if the node calls it again, which it does after it has had to load the index anew.
func once(what string, work func(context.Context, *node.Node) error) func(context.Context, *node.Node) error {
	begun := false
	return func(ctx context.Context, n *node.Node) error {
		if begun {
			return fmt.Errorf("the store was emptied, went back or got ahead of its log during %s, or the index's files were damaged; run it again", what)
		}
		begun = true
		return work(ctx, n)
	}
}

func (s *settings) openStore() (*store.Store, error) {
	if s.redisURL != "" {
		opened, err := store.OpenRedis(s.redisURL, s.keyPrefix)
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
		return nil, fmt.Errorf("%w; stop it first, name another --data-dir, or have it do the job with --url", err)
	}
	if err != nil {
		return nil, usage("--data-dir: %w", err)
	}
	return opened, nil
}

// withStore opens the store for a command that should fail, not wait, if it is away.
func (s *settings) withStore(ctx context.Context, do func(*store.Store) error) error {
	opened, err := s.openStore()
	if err != nil {
		return err
	}
	defer opened.Close()
	if _, _, err := opened.Head(ctx); err != nil {
		return s.blameSetting(err)
	}
	return do(opened)
}

// blameSetting names the setting behind a store that cannot be used.
func (s *settings) blameSetting(err error) error {
	switch {
	case !errors.Is(err, store.ErrUnusable):
		return err
	case s.redisURL != "":
		return fmt.Errorf("--redis-url (REDIS_URL): %w", err)
	}
	return fmt.Errorf("--data-dir: %w", err)
}

// storeMustExist keeps a command that only reads from reporting on a file store that it has just made.
func (s *settings) storeMustExist() error {
	if s.redisURL == "" && !s.requireRedis && !store.HasFile(s.dataDir) {
		return usage("there is no store in %s; set --redis-url (REDIS_URL) or --data-dir", s.dataDir)
	}
	return nil
}

// headOf fails for an empty store, which is more likely a loss or a wrong --key-prefix than what was meant.
func headOf(ctx context.Context, opened *store.Store) (record.Position, error) {
	head, empty, err := backup.Head(ctx, opened)
	if empty {
		return head, backfill.ErrNoStore
	}
	return head, err
}

// storeID names the store without giving away where it is.
func (s *settings) storeID() string {
	location, _ := filepath.Abs(s.dataDir)
	if u, err := url.Parse(s.redisURL); err == nil && s.redisURL != "" {
		location = u.Host + u.Path + " " + s.keyPrefix
	}
	sum := sha256.Sum256([]byte(location))
	return hex.EncodeToString(sum[:4])
}

// selectApps works out what the flags say to index, and logs its warnings.
func (s *settings) selectApps() (err error) {
	s.selected, err = selectFrom(s.choice, s.semblePrefix)
	for _, warning := range s.selected.Warnings {
		slog.Warn(warning)
	}
	return err
}

func selectFrom(typed app.Choice, semblePrefix string) (app.Selection, error) {
	prefix, err := semble.ParsePrefix(semblePrefix)
	if err != nil {
		return app.Selection{}, usage("--semble-prefix %w", err)
	}
	choice := app.Choice{
		Apps: tidy(typed.Apps), Lexicons: splitPaths(typed.Lexicons),
		Collections: tidy(typed.Collections), KnownOnly: tidy(typed.KnownOnly),
	}
	selection, err := choice.Select(apps.All(prefix))
	if err != nil {
		return app.Selection{}, usageError{err}
	}
	selection.Catalog.Choice.Prefix = semblePrefix
	return selection, nil
}

// splitPaths splits lists at their commas, but leaves alone a folder with one
// in its name. It keeps repeats, since the last folder counts.
func splitPaths(values []string) (paths []string) {
	for _, value := range values {
		if _, err := os.Stat(value); err == nil {
			paths = append(paths, value)
			continue
		}
		for piece := range strings.SplitSeq(value, ",") {
			if path := strings.TrimSpace(piece); path != "" {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// storedChoice returns nil for a store that has recorded none.
func (s *settings) storedChoice(ctx context.Context, opened *store.Store) (*record.Choice, error) {
	return opened.Choice(ctx, s.selected.Catalog.Choice, s.selected.Catalog.Offered)
}

// adopt takes from a store's choice of apps and collections whatever the flags leave open. It fails
// unless that comes to the same choice: a store has one catalog, and only serve may change it.
func (s *settings) adopt(stored record.Choice) error {
	if s.selected.Catalog.ID == stored.ID() {
		return nil
	}
	storedApps := cmp.Or(strings.Join(stored.Apps, ","), app.None)
	choice, prefix := s.choice, s.semblePrefix
	if !s.flags.Changed("apps") {
		choice.Apps = strings.Split(storedApps, ",")
	}
	if !s.flags.Changed("collections") {
		choice.Collections = texts(stored.Own)
	}
	if !s.flags.Changed("known-only") {
		choice.KnownOnly = texts(stored.KnownOnly)
	}
	if !s.flags.Changed("semble-prefix") {
		prefix = stored.Prefix
	}
	if selection, err := selectFrom(choice, prefix); err == nil && selection.Catalog.ID == stored.ID() {
		s.selected = selection
		return nil
	}
	indexes := "--apps " + storedApps
	if len(stored.Own) > 0 {
		indexes += " and " + strings.Join(texts(stored.Own), ", ") + ", which need their --lexicons"
	}
	return usage("this store indexes %s. Only serve changes that: leave out --apps, --collections and --known-only, and run the same release as the daemon", printable(indexes))
}

func texts[T ~string](names []T) (all []string) {
	for _, name := range names {
		all = append(all, string(name))
	}
	return all
}
