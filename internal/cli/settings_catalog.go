package cli

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"endorsed/internal/app"
	"endorsed/internal/apps"
	"endorsed/internal/apps/semble"
	"endorsed/internal/record"
	"endorsed/store"
)

// catalogSettings say what is indexed.
type catalogSettings struct {
	choice       app.Choice
	semblePrefix string
	selected     app.Selection
	told         func(flag string) bool
}

func (c *catalogSettings) flags(f *pflag.FlagSet) {
	c.told = f.Changed
	names := app.Names(apps.All(semble.Prefix))
	f.StringSliceVar(&c.choice.Apps, "apps", names, "`apps` to run, or "+app.None)
	f.StringArrayVar(&c.choice.Lexicons, "lexicons", nil, "`directory` or file of lexicons that add or replace collections; repeatable")
	f.StringSliceVar(&c.choice.Collections, "collections", nil, "index only these record types of --lexicons: `NSIDs` or prefix.* (default all but Bluesky's and com.atproto.*)")
	f.StringSliceVar(&c.choice.KnownOnly, "known-only", nil, "keep these collections only for authors known through another: `NSIDs` or prefix.*")
	f.StringVar(&c.semblePrefix, "semble-prefix", semble.Prefix, "start of Semble's NSIDs, such as "+semble.Prefix+".dev")
}

// selection is worked out, and its warnings logged, once.
func (c *catalogSettings) selection() (_ app.Selection, err error) {
	if c.selected.Catalog == nil {
		c.selected, err = c.choose()
		for _, warning := range c.selected.Warnings {
			slog.Warn(warning)
		}
	}
	return c.selected, err
}

func (c *catalogSettings) choose() (app.Selection, error) {
	prefix, err := semble.ParsePrefix(c.semblePrefix)
	if err != nil {
		return app.Selection{}, usage("--semble-prefix %w", err)
	}
	choice := app.Choice{
		Apps: tidy(c.choice.Apps), Lexicons: directories(c.choice.Lexicons),
		Collections: tidy(c.choice.Collections), KnownOnly: tidy(c.choice.KnownOnly),
	}
	selection, err := choice.Select(apps.All(prefix))
	if err != nil {
		return app.Selection{}, usageError{err}
	}
	selection.Catalog.Choice.Prefix = c.semblePrefix
	return selection, nil
}

func (c *catalogSettings) isTold() bool {
	return slices.ContainsFunc([]string{"apps", "lexicons", "collections", "known-only", "semble-prefix"}, c.told)
}

// storedChoice returns nil for a store that has recorded none.
func (c *catalogSettings) storedChoice(ctx context.Context, s *store.Store) (*record.Choice, error) {
	own, err := c.selection()
	if err != nil {
		return nil, err
	}
	return s.Choice(ctx, own.Catalog.Choice, own.Catalog.Offered)
}

// adopt takes from a store's choice whatever the flags leave open. It fails unless that comes to the same choice.
func (c *catalogSettings) adopt(stored record.Choice) error {
	if c.selected.Catalog.ID == stored.ID() {
		return nil
	}
	open := *c
	if !c.told("apps") {
		open.choice.Apps = stored.Apps
	}
	if len(open.choice.Apps) == 0 {
		open.choice.Apps = []string{app.None}
	}
	if !c.told("collections") {
		open.choice.Collections = texts(stored.Own)
	}
	if !c.told("known-only") {
		open.choice.KnownOnly = texts(stored.KnownOnly)
	}
	if !c.told("semble-prefix") {
		open.semblePrefix = stored.Prefix
	}
	selection, err := open.choose()
	if err == nil && selection.Catalog.ID == stored.ID() {
		c.selected = selection
		return nil
	}
	indexes := "--apps " + cmp.Or(strings.Join(stored.Apps, ","), app.None)
	if len(stored.Own) > 0 {
		indexes += " and " + strings.Join(texts(stored.Own), ", ") + ", which need their --lexicons"
	}
	return usage("this store indexes %s. Only serve changes that: leave out --apps, --collections and --known-only, and run the same release as the daemon", printable(indexes))
}

// adoptIfAble is for a replica, which may serve other apps than the store's, and starts while Redis is away.
func (c *catalogSettings) adoptIfAble(ctx context.Context, s *store.Store) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if stored, err := c.storedChoice(ctx, s); err == nil && stored != nil {
		_ = c.adopt(*stored) // or else the flags stand
	}
}

func texts[T ~string](names []T) (all []string) {
	for _, name := range names {
		all = append(all, string(name))
	}
	return all
}

// directories splits lists at their commas, but leaves alone a directory with one
// in its name. It keeps repeats, since the last folder counts.
func directories(values []string) (dirs []string) {
	for _, value := range values {
		if _, err := os.Stat(value); err == nil {
			dirs = append(dirs, value)
			continue
		}
		for piece := range strings.SplitSeq(value, ",") {
			if dir := strings.TrimSpace(piece); dir != "" {
				dirs = append(dirs, dir)
			}
		}
	}
	return dirs
}
