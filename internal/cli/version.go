package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"endorsed/store"
)

// release is set by the linker in a release build.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); release == "" && ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return cmp.Or(release, "dev")
}

func userAgent() string { return "endorsed/" + version() }

func versionVerb() *cobra.Command {
	verb := &cobra.Command{
		Use:     "version",
		Short:   "Print the version and the store format that it writes",
		Example: "  endorsed version --json",
		Args:    cobra.NoArgs,
	}
	asJSON := jsonFlag(verb)
	verb.RunE = func(verb *cobra.Command, _ []string) error {
		report := struct {
			Version     string `json:"version"`
			StoreFormat int    `json:"storeFormat"`
			Go          string `json:"go"`
		}{version(), store.Format, runtime.Version()}
		if *asJSON {
			return printJSON(verb.OutOrStdout(), report)
		}
		_, err := fmt.Fprintf(verb.OutOrStdout(), "endorsed %s (store format %d, %s)\n", report.Version, report.StoreFormat, report.Go)
		return err
	}
	return verb
}
