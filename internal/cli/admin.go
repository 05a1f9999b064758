package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"endorsed/api"
	"endorsed/internal/node"
	"endorsed/internal/node/backup"
	"endorsed/internal/record"
	"endorsed/store"
)

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export [FILE]",
		Short: "Write the whole store as JSON lines",
		Long: `Write every record, account, label, notification read time and cursor to FILE,
or to standard output. With Redis it is safe beside the daemon. While a daemon
has the file store open, ask it with --url. It refuses a store that holds
nothing, and never replaces the backup of another store.`,
		Example: `  endorsed export backup.jsonl
  ENDORSED_ADMIN_TOKEN=secret endorsed export backup.jsonl --url http://127.0.0.1:8080
  endorsed export --data-dir endorsed-data | endorsed import --redis-url redis://localhost:6379`,
		Args: cobra.MaximumNArgs(1),
	}
	s := newSettings(cmd, storeFlags, adminFlags)
	cmd.RunE = func(*cobra.Command, []string) error {
		summary, err := s.exportFile(cmd.Context(), append(s.flags.Args(), "-")[0])
		if err == nil {
			fmt.Fprintf(os.Stderr, "exported %d rows\n", summary.Rows)
		}
		return err
	}
	return cmd
}

// exportFile replaces a file only with a whole export, so a failed one never costs the backup before it.
func (s *settings) exportFile(ctx context.Context, path string) (summary backup.Summary, err error) {
	if path == "-" {
		return s.exportWhole(ctx, os.Stdout)
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return summary, usage("%s is not a regular file; use - for standard output", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return summary, usage("cannot write beside %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(file.Name())
	summary, err = s.exportWhole(ctx, file)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return summary, err
	}
	if err := spareOtherBackup(path, summary); err != nil {
		return summary, err
	}
	return summary, os.Rename(file.Name(), path)
}

// exportWhole reads an export as it passes, since a proxy may end a stream early without an error.
func (s *settings) exportWhole(ctx context.Context, w io.Writer) (backup.Summary, error) {
	reader, writer := io.Pipe()
	ended := make(chan error)
	go func() {
		err := s.export(ctx, io.MultiWriter(w, writer))
		writer.Close()
		ended <- err
	}()
	summary, err := backup.Summarize(reader)
	reader.CloseWithError(err)
	return summary, cmp.Or(<-ended, err)
}

func (s *settings) export(ctx context.Context, w io.Writer) error {
	inDaemon, err := s.inDaemon()
	if err != nil {
		return err
	}
	if inDaemon {
		return s.callAdmin(ctx, adminCall{http.MethodGet, "/admin/export", nil, api.LinesType, func(body io.Reader) error {
			if _, err := io.Copy(w, body); err != nil {
				return fmt.Errorf("the export was cut short, and the daemon's log may say why: %s", s.quote(err.Error()))
			}
			return nil
		}})
	}
	if err := s.storeMustExist(); err != nil {
		return err
	}
	return s.withStore(ctx, func(opened *store.Store) error {
		head, err := headOf(ctx, opened)
		if err == nil {
			_, err = backup.Export(ctx, opened, head, w)
		}
		return err
	})
}

// spareOtherBackup refuses to replace a whole export of another store, or one from before a loss.
// A daemon fetches the records again, but not the blocks or the times at which notifications were read.
func spareOtherBackup(path string, newer backup.Summary) error {
	file, err := os.Open(path)
	if os.IsNotExist(err) {
		return nil
	}
	if err != nil {
		return usageError{err}
	}
	defer file.Close()
	switch older, err := backup.Summarize(file); {
	case err != nil:
	case !newer.SameStoreAs(older):
		return usage("%s is the backup of another store, so it may be the only copy of a lost one; import it if you need it, and then move it away", path)
	case newer.Lost > older.Lost:
		return usage("the store has lost rows since %s was written; import it, and then move it away", path)
	}
	return nil
}

func importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import [FILE]",
		Short: "Read an export into the store",
		Long: `Read an export from FILE, or from standard input, and build the public keys
from it. Whatever the store holds that is newer is kept, so it is safe to repeat.
A record that the store may have seen deleted is left to a backfill. Of a block
and an unblock, the later one wins. The limits on an author do not apply.`,
		Example: "  REDIS_URL=redis://localhost:6379 endorsed import backup.jsonl",
		Args:    cobra.MaximumNArgs(1),
	}
	s := newSettings(cmd, indexFlags, limitFlags)
	cmd.RunE = func(*cobra.Command, []string) error {
		file, err := openInput(cmd.Context(), append(s.flags.Args(), "-")[0])
		if err != nil {
			return usageError{err}
		}
		defer file.Close()
		var header bytes.Buffer
		s.exported = backup.ChoiceOf(io.TeeReader(file, &header))
		return s.runNode(cmd.Context(), node.Config{Role: node.Writer}, once("the import", func(ctx context.Context, n *node.Node) error {
			rows, err := backup.Import(ctx, io.MultiReader(&header, file), n)
			if err != nil {
				return err
			}
			fmt.Fprintf(os.Stderr, "imported %d rows\n", rows)
			for cause, count := range n.Skips.Counts() {
				fmt.Fprintf(os.Stderr, "left out %d of them: %s\n", count, cause)
			}
			return nil
		}))
	}
	return cmd
}

// openInput opens a file, or standard input for "-". Reading fails once ctx ends, since a
// terminal or a pipe may never answer.
func openInput(ctx context.Context, path string) (_ io.ReadCloser, err error) {
	source := os.Stdin
	if path != "-" {
		if source, err = os.Open(path); err != nil {
			return nil, err
		}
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

func blockCommand() *cobra.Command {
	return blocking(true, &cobra.Command{
		Use:     "block [DID...]",
		Short:   "Erase an account's records and refuse new ones",
		Long:    "Erase an account's records and refuse new ones. With no DID, list the blocked accounts.",
		Example: "  endorsed block did:web:spam.example\n  ENDORSED_ADMIN_TOKEN=secret endorsed block --url http://127.0.0.1:8080",
		Args:    cobra.ArbitraryArgs,
	})
}

func unblockCommand() *cobra.Command {
	return blocking(false, &cobra.Command{
		Use:     "unblock DID...",
		Short:   "Lift a block; the next backfill restores the account's records",
		Example: "  endorsed unblock did:web:spam.example",
		Args:    cobra.MinimumNArgs(1),
	})
}

func blocking(blocked bool, cmd *cobra.Command) *cobra.Command {
	s := newSettings(cmd, indexFlags, limitFlags, adminFlags)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		var blocks []record.Change
		for _, arg := range args {
			did, err := parseDID(arg)
			if err != nil {
				return err
			}
			blocks = append(blocks, record.Block{DID: did, Blocked: blocked})
		}
		inDaemon, err := s.inDaemon()
		if err == nil && !inDaemon {
			err = s.storeMustExist()
		}
		switch {
		case err != nil:
			return err
		case blocks == nil:
			return s.printBlocks(cmd.Context(), inDaemon)
		case inDaemon:
			return s.blockInDaemon(cmd.Context(), args, blocked)
		}
		commit := func(ctx context.Context, n *node.Node) error { return n.Commit(ctx, blocks...) }
		return s.runNode(cmd.Context(), node.Config{Role: node.Writer}, commit)
	}
	return cmd
}

func (s *settings) blockInDaemon(ctx context.Context, dids []string, blocked bool) error {
	method := http.MethodDelete
	if blocked {
		method = http.MethodPut
	}
	for _, did := range dids {
		if err := s.callAdmin(ctx, adminCall{method: method, path: "/admin/blocks/" + url.PathEscape(did)}); err != nil {
			return fmt.Errorf("%s: %w", did, err)
		}
	}
	return nil
}

func (s *settings) printBlocks(ctx context.Context, inDaemon bool) (err error) {
	var list api.Blocks
	if inDaemon {
		err = s.callAdmin(ctx, adminCall{http.MethodGet, "/admin/blocks", nil, "application/json", func(body io.Reader) error {
			if json.UnmarshalRead(body, &list) != nil || list.DIDs == nil {
				return errors.New("the answer from --url is not a whole list of blocks")
			}
			return nil
		}})
	} else {
		err = s.runNode(ctx, node.Config{}, func(_ context.Context, n *node.Node) error {
			list = api.ListBlocks(n.Index)
			return nil
		})
	}
	for i := 0; err == nil && i < len(list.DIDs); i++ {
		_, err = fmt.Println(list.DIDs[i])
	}
	return err
}
