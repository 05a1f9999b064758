package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"endorsed/internal/node"
	"endorsed/internal/node/backup"
	"endorsed/store"
)

func exportVerb() *cobra.Command {
	var s storeSettings
	verb := &cobra.Command{
		Use:   "export [FILE]",
		Short: "Write the whole store as JSON lines",
		Long: `Write every record, account, label, seen mark and cursor to FILE, or to
standard output. With Redis it is safe beside the daemon. It refuses a Redis
that holds no store, and never replaces the backup of another store.`,
		Example: "  endorsed export backup.jsonl\n  endorsed export --data-dir endorsed-data | endorsed import --redis-url redis://localhost:6379",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(verb *cobra.Command, args []string) error {
			if err := s.mustExist(); err != nil {
				return err
			}
			return s.use(verb.Context(), func(opened *store.Store) error {
				rows, err := export(verb.Context(), opened, fileArg(args), verb.OutOrStdout())
				if err == nil {
					fmt.Fprintf(verb.ErrOrStderr(), "exported %d rows\n", rows)
				}
				return err
			})
		},
	}
	s.flags(verb.Flags())
	return verb
}

func export(ctx context.Context, s *store.Store, path string, stdout io.Writer) (rows int, err error) {
	head, err := mustHoldAStore(ctx, s)
	if err != nil {
		return 0, err
	}
	if err := spareOtherBackup(ctx, s, path); err != nil {
		return 0, err
	}
	err = writeOutput(path, stdout, func(w io.Writer) error {
		rows, err = backup.Export(ctx, s, head, w)
		return err
	})
	return rows, err
}

func importVerb() *cobra.Command {
	var s nodeSettings
	verb := &cobra.Command{
		Use:   "import [FILE]",
		Short: "Read an export into the store",
		Long: `Read an export from FILE, or from standard input, and build the public sets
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
			return s.run(verb.Context(), once("the import", func(ctx context.Context, n *node.Node) error {
				rows, err := backup.Import(ctx, file, n)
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

// writeOutput replaces a file only once write has succeeded, so a failed export
// never costs the backup before it.
func writeOutput(path string, stdout io.Writer, write func(io.Writer) error) error {
	if path == "-" {
		return write(stdout)
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return usage("%s is not a regular file; use - for standard output", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return usage("%w", err)
	}
	defer os.Remove(file.Name())
	if err := errors.Join(write(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
