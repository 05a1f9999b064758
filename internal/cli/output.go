package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"
)

// reporting makes a verb print the report that find returns: with show, or as JSON for --json.
func reporting[T any](verb *cobra.Command, find func(*cobra.Command) (T, error), show func(io.Writer, T) error) *cobra.Command {
	asJSON := verb.Flags().Bool("json", false, "print the report as JSON")
	verb.RunE = func(verb *cobra.Command, _ []string) error {
		report, err := find(verb)
		switch {
		case err != nil && !errors.Is(err, errFinding):
			return err
		case *asJSON:
			return cmp.Or(printJSON(verb.OutOrStdout(), report), err)
		}
		return cmp.Or(show(verb.OutOrStdout(), report), err)
	}
	return verb
}

func printJSON[T any](w io.Writer, report T) error {
	text, err := json.Marshal(report, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true), json.Deterministic(true))
	if err == nil {
		_, err = fmt.Fprintf(w, "%s\n", text)
	}
	return err
}

// printable keeps a stranger's text from steering the terminal, as even a byte that is not UTF-8 can.
func printable(text string) string {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
