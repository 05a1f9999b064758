// Package bench measures the real binary on a real Redis, with its reference
// points in the same run. scripts/bench runs it.
package bench

import (
	"cmp"
	"flag"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"
)

const seed, actors = 1, 5000

var (
	events    = flag.Int("events", 100_000, "length of the stream in Speed, Costs, Apps, Stall and Peer")
	million   = flag.Int("million", 1_000_000, "records in Million")
	growth    = flag.Int("growth", 100_000, "records at the smaller size of Growth and Screens")
	endorsers = flag.Int("endorsers", 10_000, "endorsers at the smaller size of GrowthOfOneSubject")
	duration  = flag.Duration("duration", time.Second, "how long to send each query, each time")
	rounds    = flag.Int("rounds", 3, "how many turns each binary takes")
	limit     = flag.String("gomemlimit", "", "the daemon's GOMEMLIMIT; by default none, and in Million and Crowds that of fly.toml")
	baseline  = flag.String("baseline", "", "a binary that takes turns with today's in Speed, Crowds and Keys")
	twice     = flag.Bool("million-baseline", false, "run Million on the baseline too")
	pattern   = flag.String("match", "", "a regexp, in any case, for the measures of Speed, the phases of Million and the names of Crowds")
	peer      = flag.String("graphql-url", "", "the http:// URL that Peer measures")
	listen    = flag.String("stream", "", "in Peer: first serve the stream on this address, until the peer has taken it in")
)

// chosen reports whether -match asks for a measure, a phase or a crowd.
func chosen(name string) bool { return regexp.MustCompile("(?i)" + *pattern).MatchString(name) }

func table(title string, columns ...string) {
	fmt.Printf("\n%s, %d cores\n\n", title, runtime.NumCPU())
	fmt.Printf("| %s |\n%s|\n", strings.Join(columns, " | "), strings.Repeat("|---", len(columns)))
}

func row(measure, format string, args ...any) {
	fmt.Printf("| %s | %s |\n", measure, fmt.Sprintf(format, args...))
}

func percentile[T cmp.Ordered](values []T, percent int) T {
	return slices.Sorted(slices.Values(values))[len(values)*percent/100]
}

func median[T cmp.Ordered](values []T) T { return percentile(values, 50) }

func ms(d time.Duration) float64 { return d.Seconds() * 1000 }
