package cli

import (
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"endorsed/internal/app"
	"endorsed/internal/apps"
	"endorsed/internal/apps/semble"
)

// catalogSettings say what is indexed.
type catalogSettings struct {
	choice       app.Choice
	semblePrefix string
	selected     app.Selection
}

func (c *catalogSettings) flags(f *pflag.FlagSet) {
	names := app.Names(apps.All(semble.Prefix))
	f.StringSliceVar(&c.choice.Apps, "apps", names, "`apps` to run, or "+app.None)
	f.StringArrayVar(&c.choice.Lexicons, "lexicons", nil, "`directory` or file of lexicons that add or replace collections; repeatable")
	f.StringSliceVar(&c.choice.Collections, "collections", nil, "index only these record types of --lexicons: `NSIDs` or prefix.* (default all but Bluesky's and com.atproto.*)")
	f.StringSliceVar(&c.choice.KnownOnly, "known-only", nil, "keep these collections only for authors known through another: `NSIDs` or prefix.*")
	f.StringVar(&c.semblePrefix, "semble-prefix", semble.Prefix, "start of Semble's NSIDs, such as "+semble.Prefix+".dev")
}

// selection is worked out, and its warnings logged, once.
func (c *catalogSettings) selection() (app.Selection, error) {
	if c.selected.Catalog != nil {
		return c.selected, nil
	}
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
		return selection, usageError{err}
	}
	for _, warning := range selection.Warnings {
		slog.Warn(warning)
	}
	c.selected = selection
	return selection, nil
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
