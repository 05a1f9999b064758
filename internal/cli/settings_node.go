package cli

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"

	"endorsed/internal/ingest"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/store"
)

// nodeSettings are those of every verb that loads the index.
type nodeSettings struct {
	storeSettings
	catalogSettings
	limits   ingest.Limits
	cacheDir string
	// afresh is for the verbs that look for damage, which a cache would hide.
	afresh bool
	role   node.Role
	// exported is the choice of an export, for a store that has none.
	exported *record.Choice
	patience time.Duration // if not usualPatience
}

// usualPatience outlasts a failover, and keeps cron's runs from piling up.
const usualPatience = time.Minute

func (n *nodeSettings) flags(f *pflag.FlagSet) {
	n.storeSettings.flags(f)
	n.catalogSettings.flags(f)
	n.cacheFlag(f)
	f.IntVar(&n.limits.Records, "author-max-records", ingest.DefaultLimits.Records,
		"most records of one author, counting those deleted in the last 72 hours; 0 for no limit")
	f.IntVar(&n.limits.Bytes, "author-max-bytes", ingest.DefaultLimits.Bytes, "most bytes of one author's records; 0 for no limit")
	f.IntVar(&n.limits.Commands, "author-max-commands", ingest.DefaultLimits.Commands,
		"most Redis commands that one account may cause in a calendar month; 0 for no limit on those or on its traffic")
}

func (n *nodeSettings) cacheFlag(f *pflag.FlagSet) {
	f.StringVar(&n.cacheDir, "cache-dir", "", "`directory` for the index's files, about 1 KB a record (default: cache in --data-dir)")
}

func (n *nodeSettings) config() (node.Config, error) {
	if min(n.limits.Records, n.limits.Bytes, n.limits.Commands) < 0 {
		return node.Config{}, usage("the --author-max limits cannot be negative")
	}
	selection, err := n.selection()
	config := node.Config{Catalog: selection.Catalog, Limits: n.limits, Afresh: n.afresh, Role: n.role}
	config.CacheDir = cmp.Or(n.cacheDir, filepath.Join(n.dataDir, "cache"))
	return config, err
}

func openNode(s *store.Store, config node.Config) (*node.Node, error) {
	n, err := node.Open(s, config)
	if err != nil {
		return nil, usage("%w; name a folder that can be written with --cache-dir or --data-dir", err)
	}
	return n, nil
}

// run loads a node, calls work and stores what work has queued. A node waits for
// its store for ever, so run gives up in its place.
func (n *nodeSettings) run(ctx context.Context, work func(context.Context, *node.Node) error) error {
	if _, err := n.config(); err != nil {
		return err
	}
	return n.use(ctx, func(s *store.Store) error {
		stored, err := n.storedChoice(ctx, s)
		if stored != nil && err == nil {
			err = n.adopt(*stored)
		} else if n.exported != nil {
			_ = n.adopt(*n.exported) // or else the flags stand
		}
		if err != nil {
			return err
		}
		config, _ := n.config()
		loaded, err := openNode(s, config)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		go func() { cancel(watch(ctx, loaded, cmp.Or(n.patience, usualPatience))) }()
		err = loaded.Run(ctx, func(ctx context.Context) error { return work(ctx, loaded) })
		if err != nil {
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
