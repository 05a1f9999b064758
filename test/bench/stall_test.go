package bench

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
)

// BenchmarkStall times a count while events arrive and two clients repeat a costly
// query. That comes in several sizes, since the daemon may refuse the larger unread.
func BenchmarkStall(b *testing.B) {
	s := ofEvents(*events)
	r := filled(b, s)
	table(fmt.Sprintf("A count beside costly queries, %d records, 100 events/s", r.records()),
		"Conditions", "Median", "p99", "Worst", "Costly queries")
	for _, lists := range costlySizes {
		got := r.countBeside(lists, &s.later)
		row(fmt.Sprint(lists*conditions), "%.1f ms | %.1f ms | %.1f ms | %d answered and %d refused during %d counts",
			ms(median(got.times)), ms(got.p99()), ms(slices.Max(got.times)), got.answered, got.refused, len(got.times))
	}
}

// costlySizes are the numbers of lists in a costly query.
var costlySizes = []int{1, 5, 50}

// conditions is the most that fit in one _or.
const conditions = 20

// costly matches nothing, so that every condition is tried on every activity.
func costly(lists int) call {
	var document strings.Builder
	for list := range lists {
		fmt.Fprintf(&document, "a%d: orgHypercertsClaimActivity(first: 1, where: {_or: [", list)
		for n := range conditions {
			fmt.Fprintf(&document, `{shortDescription: {contains: "the q%dx%d"}} `, list, n)
		}
		document.WriteString("]}) { totalCount } ")
	}
	return graphQL("{"+document.String()+"}", vars{})
}

// A stall is the times of the counts, and what became of the costly queries meanwhile.
type stall struct {
	sample
	answered, refused int64
}

// countBeside takes the events that arrive off the front of later.
func (r *rig) countBeside(lists int, later *[][]byte) stall {
	stopEvents := every(10*time.Millisecond, func() {
		if len(*later) > 0 {
			r.jetstream.Append((*later)[0])
			*later = (*later)[1:]
		}
	})
	defer stopEvents()

	var answered, refused atomic.Int64
	heavy := costly(lists)
	ask := func() {
		var reply struct{ Errors []struct{} }
		err := r.Post(heavy.path, heavy.body, &reply)
		if err != nil || len(reply.Errors) > 0 {
			refused.Add(1)
			return
		}
		answered.Add(1)
	}
	stopFirst, stopSecond := every(0, ask), every(0, ask)
	defer stopFirst()
	defer stopSecond()

	c := dial(r.b, r.host())
	defer c.close()
	count := request(r.host(), "/endorsements?limit=1&subject="+simnet.Actor(seed, 0), "", "")
	var times []time.Duration
	began := time.Now()
	for going := lasting(4 * *duration); going() || answered.Load()+refused.Load() < 2; {
		time.Sleep(5 * time.Millisecond)
		took, err := c.timed(count)
		testkit.Must(r.b, err)
		times = append(times, took)
	}
	return stall{sample{times, time.Since(began)}, answered.Load(), refused.Load()}
}
