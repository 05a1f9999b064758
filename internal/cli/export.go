package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"endorsed/api"
	"endorsed/internal/node"
	"endorsed/internal/node/backup"
	"endorsed/store"
)

func exportVerb() *cobra.Command {
	var s exportSettings
	verb := &cobra.Command{
		Use:   "export [FILE]",
		Short: "Write the whole store as JSON lines",
		Long: `Write every record, account, label, seen mark and cursor to FILE, or to
standard output. With Redis it is safe beside the daemon. While a daemon has the
embedded store open, ask it with --url. It refuses a store that holds nothing,
and never replaces the backup of another store.`,
		Example: `  endorsed export backup.jsonl
  ENDORSED_ADMIN_TOKEN=secret endorsed export backup.jsonl --url http://127.0.0.1:8080
  endorsed export --data-dir endorsed-data | endorsed import --redis-url redis://localhost:6379`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(verb *cobra.Command, args []string) error {
			summary, err := save(fileArg(args), verb.OutOrStdout(), func(w io.Writer) error { return s.export(verb.Context(), w) })
			if err == nil {
				fmt.Fprintf(verb.ErrOrStderr(), "exported %d rows\n", summary.Rows)
			}
			return err
		},
	}
	s.store.flags(verb.Flags())
	s.daemon.flags(verb)
	return verb
}

type exportSettings struct {
	store  storeSettings
	daemon remote
}

func (s *exportSettings) export(ctx context.Context, w io.Writer) error {
	inDaemon, err := s.daemon.chosenOver(&s.store)
	if err != nil {
		return err
	}
	if inDaemon {
		return s.daemon.do(ctx, adminCall{http.MethodGet, "/admin/export", nil, api.LinesType, func(body io.Reader) error {
			if _, err := io.Copy(w, body); err != nil {
				return fmt.Errorf("the export was cut short, and the daemon's log may say why: %s", s.daemon.quote(err.Error()))
			}
			return nil
		}})
	}
	if err := s.store.mustExist(); err != nil {
		return err
	}
	return s.store.use(ctx, func(opened *store.Store) error {
		head, err := mustHoldAStore(ctx, opened)
		if err == nil {
			_, err = backup.Export(ctx, opened, head, w)
		}
		return err
	})
}

func importVerb() *cobra.Command {
	var s nodeSettings
	verb := &cobra.Command{
		Use:   "import [FILE]",
		Short: "Read an export into the store",
		Long: `Read an export from FILE, or from standard input, and build the public keys
from it. Whatever the store holds that is newer is kept, so it is safe to repeat.
A record that the store may have seen deleted is left to a backfill. Of a block
and an unblock, the later one wins. The limits on an author do not apply.`,
		Example: "  REDIS_URL=redis://localhost:6379 endorsed import backup.jsonl",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(verb *cobra.Command, args []string) error {
			file, err := openInput(verb.Context(), fileArg(args), verb.InOrStdin())
			if err != nil {
				return usage("%w", err)
			}
			defer file.Close()
			var header bytes.Buffer
			s.role, s.exported = node.Writer, backup.ChoiceOf(io.TeeReader(file, &header))
			return s.run(verb.Context(), once("the import", func(ctx context.Context, n *node.Node) error {
				rows, err := backup.Import(ctx, io.MultiReader(&header, file), n)
				if err != nil {
					return err
				}
				fmt.Fprintf(verb.ErrOrStderr(), "imported %d rows\n", rows)
				for cause, count := range n.Skips.Counts() {
					fmt.Fprintf(verb.ErrOrStderr(), "left out %d of them: %s\n", count, cause)
				}
				return nil
			}))
		},
	}
	s.flags(verb.Flags())
	return verb
}

func fileArg(args []string) string {
	if len(args) == 0 {
		return "-"
	}
	return args[0]
}

// openInput opens a file, or stdin for "-". Reading fails once ctx ends, since a
// terminal or a pipe may never answer.
func openInput(ctx context.Context, path string, stdin io.Reader) (io.ReadCloser, error) {
	source := io.NopCloser(stdin)
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		source = file
	}
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		defer source.Close()
		_, err := io.Copy(writer, source)
		writer.CloseWithError(err)
	}()
	return reader, nil
}

// save replaces a file only with a whole export, so a failed one never costs the backup before it.
func save(path string, stdout io.Writer, export func(io.Writer) error) (summary backup.Summary, err error) {
	if path == "-" {
		return writeWhole(stdout, export)
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return summary, usage("%s is not a regular file; use - for standard output", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return summary, usage("%w", err)
	}
	defer os.Remove(file.Name())
	summary, err = writeWhole(file, export)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return summary, err
	}
	if err := spareOtherBackup(path, summary); err != nil {
		return summary, err
	}
	return summary, os.Rename(file.Name(), path)
}

// writeWhole reads an export as it passes, since a proxy may end a stream early without an error.
func writeWhole(w io.Writer, export func(io.Writer) error) (backup.Summary, error) {
	reader, writer := io.Pipe()
	ended := make(chan error)
	go func() {
		err := export(io.MultiWriter(w, writer))
		writer.Close()
		ended <- err
	}()
	summary, err := backup.Summarize(reader)
	reader.CloseWithError(err)
	return summary, cmp.Or(<-ended, err)
}
