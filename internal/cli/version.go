package cli

import (
	"cmp"
	"fmt"
	"io"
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
	return reporting(verb, findVersion, printVersion)
}

type versionReport struct {
	Version     string `json:"version"`
	StoreFormat int    `json:"storeFormat"`
	Go          string `json:"go"`
}

func findVersion(*cobra.Command) (versionReport, error) {
	return versionReport{version(), store.Format, runtime.Version()}, nil
}

func printVersion(w io.Writer, r versionReport) error {
	_, err := fmt.Fprintf(w, "endorsed %s (store format %d, %s)\n", r.Version, r.StoreFormat, r.Go)
	return err
}
