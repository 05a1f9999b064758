// Package cli is the command line: a file for each verb, the settings, and the
// wiring of every other package.
package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"regexp"
	"syscall"

	"github.com/spf13/cobra"

	"endorsed/backfill"
	"endorsed/internal/base/memory"
	"endorsed/internal/ingest"
	"endorsed/store"
)

// The exit codes.
const (
	exitOK      = 0
	exitFinding = 1 // it ran, and found a difference or a failure
	exitUsage   = 2 // an argument or setting is wrong
	exitBroken  = 3 // it could not finish
)

// errFinding comes with a report that has bad news.
var errFinding = errors.New("see the report")

var errInterrupted = errors.New("interrupted")

// password finds one in an argument that an error quotes.
var password = regexp.MustCompile(`(://[^:/@\s]*:)\S+@`)

// A usageError is a mistake that only the operator can mend.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usage(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Main runs a command line and returns its exit code.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	go memory.Pace(ctx)

	started := false
	root := newRoot(func() { started = true })
	root.SetArgs(args)
	verb, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitOK
	}
	if ctx.Err() != nil && !errors.Is(err, errInterrupted) {
		err = errInterrupted // whatever failed, the signal is why
	}
	message := password.ReplaceAllString(err.Error(), "${1}PASSWORD@")
	switch {
	case errors.Is(err, errFinding):
		return exitFinding
	case errors.Is(err, store.ErrUnusable), errors.Is(err, backfill.ErrNoStore), errors.Is(err, ingest.ErrSuperseded): // its own advice is better than --help
		fmt.Fprintln(os.Stderr, "endorsed:", message)
		return exitUsage
	case !started || errors.As(err, new(usageError)):
		fmt.Fprintf(os.Stderr, "endorsed: %s\nRun '%s --help' for usage.\n", message, verb.CommandPath())
		return exitUsage
	}
	fmt.Fprintln(os.Stderr, "endorsed:", message)
	return exitBroken
}

func newRoot(started func()) *cobra.Command {
	var level, format string
	root := &cobra.Command{
		Use:   "endorsed",
		Short: "An exact AT Protocol index in Redis",
		Long: `endorsed follows the AT Protocol network and keeps an exact index of at.fund's
endorsements, Certified's hypercerts and Semble's cards.

Every flag can also be set in the environment, as ENDORSED_ and its name:
--data-dir is ENDORSED_DATA_DIR. Lists are separated by commas.

Exit codes: 0 success, 1 a difference or failure was found, 2 a wrong argument
or setting, 3 the command could not finish.`,
		Example:      "  endorsed serve\n  endorsed count example.com",
		Version:      version(),
		SilenceUsage: true, SilenceErrors: true,
		PersistentPreRunE: func(verb *cobra.Command, _ []string) error {
			if err := readEnvironment(verb.Flags()); err != nil {
				return err
			}
			started()
			return setUpLogging(level, format)
		},
	}
	root.PersistentFlags().StringVar(&level, "log-level", "info", "debug, info, warn or error")
	root.PersistentFlags().StringVar(&format, "log-format", "text", "text or json")
	root.AddCommand(
		serveVerb(), countVerb(), statusVerb(), backfillVerb(), verifyVerb(), blockVerb(true), blockVerb(false),
		doctorVerb(), exportVerb(), importVerb(), schemaVerb(), versionVerb(),
	)
	// Left to itself, it prints its help and succeeds for a shell that it does not know.
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Args = cobra.ArbitraryArgs
	completion.RunE = func(*cobra.Command, []string) error { return usage("name a shell: bash, zsh, fish or powershell") }
	return root
}

func setUpLogging(levelName, format string) error {
	var level slog.Level
	if err := level.UnmarshalText([]byte(levelName)); err != nil {
		return usage("--log-level %q is not debug, info, warn or error", levelName)
	}
	options := &slog.HandlerOptions{Level: level}
	switch format {
	case "text":
		slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, options)))
	case "json":
		slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, options)))
	default:
		return usage("--log-format %q is not text or json", format)
	}
	return nil
}
