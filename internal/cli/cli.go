// Package cli is the command line. It turns flags and variables into settings,
// wires the other packages together for each command, and prints what they report.
//
// A command works in one of two ways. It opens the store and runs a node of its
// own (node.go), or it asks a running daemon over HTTP (client.go). Both print the
// same report and end with the same exit code, so that a script need not know which.
package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"endorsed/backfill"
	"endorsed/internal/app"
	"endorsed/internal/base/memory"
	"endorsed/internal/graphql"
	"endorsed/internal/ingest"
	"endorsed/internal/web/reply"
	"endorsed/store"
)

// The exit codes.
const (
	exitOK      = 0
	exitFinding = 1 // it ran, and found a difference or a failure
	exitUsage   = 2 // an argument or setting is wrong
	exitBroken  = 3 // it could not finish
)

var (
	errFinding     = errors.New("see the report") // it comes with a report that has bad news
	errInterrupted = errors.New("interrupted")
)

// password finds one in a URL that an error quotes.
var password = regexp.MustCompile(`(://[^:/@\s]*:)\S+@`)

// A usageError is a mistake that only the operator can correct, so a retry is of no use.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usage(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Main runs a command line and returns its exit code.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	go memory.Pace(ctx)

	root, started := rootCommand(), false // until it has started, any error is cobra's about the command line
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(readEnvironment(cmd.Flags()), setUpLogging(cmd))
		started = err == nil
		return err
	}
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitOK
	}
	if ctx.Err() != nil && !errors.Is(err, errInterrupted) {
		err = errInterrupted // whatever failed, the signal is why
	}
	if errors.Is(err, errFinding) {
		return exitFinding
	}
	fmt.Fprintln(os.Stderr, "endorsed:", password.ReplaceAllString(err.Error(), "${1}PASSWORD@"))
	switch {
	case errors.Is(err, store.ErrUnusable), errors.Is(err, backfill.ErrNoStore), errors.Is(err, ingest.ErrSuperseded):
		return exitUsage // their own advice is better than --help
	case !started && !cmd.HasSubCommands():
		fmt.Fprintln(os.Stderr, "Usage:", cmd.UseLine())
		fallthrough
	case !started || errors.As(err, new(usageError)):
		fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitBroken
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use: "endorsed",
		Long: `endorsed follows the AT Protocol network, keeps an exact index in Redis or a
file, and answers over HTTP and GraphQL. Give it your own lexicons to get feeds,
search and live updates for any app. at.fund, Certified and Semble are built in.`,
		Example: `  endorsed serve --replay examples/stream.jsonl     # try it offline, from a clone
  endorsed serve --apps bsky --lexicons ./lexicons  # index your own app, with profiles
  endorsed serve                                    # index the built-in apps
  endorsed count example.com                        # ask how many endorse a site`,
		Version:      version(),
		SilenceUsage: true, SilenceErrors: true,
	}
	root.SetUsageFunc(printUsage)
	root.PersistentFlags().String("log-level", "info", "least `level` to log: debug, info, warn or error")
	root.PersistentFlags().String("log-format", "text", "`format` of the log: text or json")
	cobra.EnableCommandSorting = false
	root.AddCommand(
		serveCommand(), statusCommand(), countCommand(), schemaCommand(), doctorCommand(), backfillCommand(), verifyCommand(),
		exportCommand(), importCommand(), blockCommand(), unblockCommand(), versionCommand(),
	)
	// Left to itself, it prints its help and succeeds for a shell that it does not know.
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Args = cobra.ArbitraryArgs
	completion.RunE = func(*cobra.Command, []string) error { return usage("name a shell: bash, zsh, fish or powershell") }
	return root
}

func setUpLogging(cmd *cobra.Command) error {
	var level slog.Level
	if name := cmd.Flag("log-level").Value.String(); level.UnmarshalText([]byte(name)) != nil {
		return usage("--log-level %q is not debug, info, warn or error", name)
	}
	options := &slog.HandlerOptions{Level: level}
	switch format := cmd.Flag("log-format").Value.String(); format {
	case "text":
		slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, options)))
	case "json":
		slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, options)))
	default:
		return usage("--log-format %q is not text or json", format)
	}
	return nil
}

// onlyFlags refuses any argument, with a hint at what was probably meant.
func onlyFlags(hint string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return usage("unexpected argument %q: %s", args[0], hint)
		}
		return nil
	}
}

var noArguments = onlyFlags("this command takes only flags")

// reporting makes a command print the report that find returns: with show, or as JSON for --json.
func reporting[T any](cmd *cobra.Command, find func(context.Context) (T, error), show func(io.Writer, T)) *cobra.Command {
	asJSON := cmd.Flags().Bool("json", false, "print the report as JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		report, err := find(cmd.Context())
		if err != nil && !errors.Is(err, errFinding) {
			return err
		}
		out := bufio.NewWriter(cmd.OutOrStdout()) // which keeps the first failure for Flush
		if *asJSON {
			err = cmp.Or(json.MarshalEncode(jsontext.NewEncoder(out, reply.Encoding, jsontext.WithIndent("  ")), report), err)
		} else {
			show(out, report)
		}
		return cmp.Or(out.Flush(), err)
	}
	return cmd
}

// printable keeps a stranger's text from steering the terminal, as even a byte that is not UTF-8 can.
func printable(text string) string {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

func schemaCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "schema",
		Short:   "Print the GraphQL schema",
		Example: "  endorsed schema > schema.graphql\n  endorsed schema --apps none --lexicons ./lexicons",
		Args:    noArguments,
	}
	s := newSettings(cmd, catalogFlags)
	cmd.RunE = func(*cobra.Command, []string) error {
		if err := s.selectApps(); err != nil {
			return err
		}
		schema, err := graphql.Schema(s.selected.Catalog, app.Extensions(s.selected.Apps))
		if err == nil {
			_, err = fmt.Fprint(cmd.OutOrStdout(), schema.SDL)
		}
		return err
	}
	return cmd
}

// release is set by the linker in a release build.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); release == "" && ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return cmp.Or(release, "dev")
}

func userAgent() string { return "endorsed/" + version() }

func versionCommand() *cobra.Command {
	type report struct {
		Version     string `json:"version"`
		StoreFormat int    `json:"storeFormat"`
		Go          string `json:"go"`
	}
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the version and the store format that it writes",
		Example: "  endorsed version --json",
		Args:    noArguments,
	}
	find := func(context.Context) (report, error) { return report{version(), store.Format, runtime.Version()}, nil }
	return reporting(cmd, find, func(w io.Writer, r report) {
		fmt.Fprintf(w, "endorsed %s (store format %d, %s)\n", r.Version, r.StoreFormat, r.Go)
	})
}
