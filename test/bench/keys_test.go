package bench

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"endorsed/internal/testing/testkit"
)

// BenchmarkKeys counts the commands that the public keys cost. With TEST_UPSTASH=1 it does so behind the stand-in.
func BenchmarkKeys(b *testing.B) {
	s := ofRecords(100_000)
	table("Public keys, 100,000 records", "Measure", "Result")
	r := newRig(b, s.labels)
	defer r.close()
	r.start()
	r.ingest(s.frames)
	row("Records and keys", "%d and %d", r.records(), len(r.publicKeys()))

	lone, burst := s.later[:300], s.later[300:1300]
	costs := r.loneCosts(lone)
	row("A lone write", "%.1f commands on average, and %d at most", mean(costs), slices.Max(costs))
	r.measureBurst(burst)
	r.Stop()
	row("A start on its cache, with its check", "%d commands", r.cost(func() { r.start() }))
	r.Stop()

	testkit.Must(b, r.redis.Set(b.Context(), r.redis.Prefix+"db:dirt", "a benchmark;", 0).Err())
	row("A start that compares every key", "%d commands", r.cost(func() { r.start() }))
	r.Stop()
	for key := range r.publicKeys() {
		if !strings.HasPrefix(key, "dids:") {
			r.redis.Del(b.Context(), r.redis.Prefix+key)
		}
	}
	row("A start that writes all but the sets of endorsers", "%d commands", r.cost(func() { r.start() }))
	if *baseline != "" {
		compareLoneCosts(b, s, lone, costs)
	}
}

func (r *rig) publicKeys() testkit.PublicKeys {
	keys, err := r.redis.PublicKeys()
	testkit.Must(r.b, err)
	return keys
}

// cost counts the commands of do, and of all that follows from it.
func (r *rig) cost(do func()) int {
	before := r.redis.Billed()
	do()
	r.settle()
	return r.redis.Billed() - before
}

func (r *rig) loneCosts(frames [][]byte) (costs []int) {
	r.settle()
	for _, frame := range frames {
		before := r.redis.Billed()
		r.ingest([][]byte{frame})
		r.redis.AwaitBlocked(1) // the follower's read is part of the cost
		costs = append(costs, r.redis.Billed()-before)
	}
	return costs
}

func (r *rig) measureBurst(frames [][]byte) {
	before, commits := r.publicKeys(), r.redis.Calls("xadd")
	commands := r.cost(func() { r.ingest(frames) })
	commits = r.redis.Calls("xadd") - commits
	after, changed := r.publicKeys(), 0
	all := maps.Clone(before)
	maps.Copy(all, after)
	for key := range all {
		if !maps.Equal(before[key], after[key]) {
			changed++
		}
	}
	row(fmt.Sprintf("A burst of %d events", len(frames)), "%d commands in %d commits, which changed %d keys", commands, commits, changed)
}

func compareLoneCosts(b *testing.B, s stream, lone [][]byte, costs []int) {
	r := newRig(b, nil)
	defer r.close()
	r.binary = *baseline
	r.label(s.labels)
	r.start()
	r.ingest(s.frames)
	earlier, more := r.loneCosts(lone), map[int]int{}
	for i, cost := range costs {
		more[cost-earlier[i]]++
	}
	row("Baseline: a lone write", "%.1f commands on average. Writes by how many more they cost today: %v", mean(earlier), more)
	r.measureBurst(s.later[len(lone):][:1000])
	r.Stop()
	row("Baseline: a start on its cache, with its check", "%d commands", r.cost(func() { r.start() }))
}

func mean(values []int) (sum float64) {
	for _, value := range values {
		sum += float64(value)
	}
	return sum / float64(len(values))
}
