package bench

import (
	"fmt"
	"slices"
	"testing"
)

// A contender is a binary, with its rig of the last round.
type contender struct {
	binary  string
	rig     *rig
	figures map[string][]float64 // by measure, one for each round
}

func (c *contender) note(measure string, figure float64) {
	c.figures[measure] = append(c.figures[measure], figure)
}

// A race has today's binary, and then the baseline if there is one.
type race []*contender

// run lets them take turns. The order alternates, so that a drift in the machine's speed favours neither.
func (r race) run(turn func(*contender)) {
	order := slices.Clone(r)
	for range *rounds {
		for _, c := range order {
			turn(c)
		}
		slices.Reverse(order)
	}
}

// report prints the medians. Beside their ratio are the least and the greatest of the rounds' own.
func (r race) report(measure, format string) {
	today := r[0].figures[measure]
	if len(r) == 1 {
		row(measure, format, median(today))
		return
	}
	base := r[1].figures[measure]
	var ratios []float64
	for i := range today {
		ratios = append(ratios, today[i]/base[i])
	}
	row(measure, format+" | "+format+" | %.2f (%.2f to %.2f)",
		median(today), median(base), median(today)/median(base), slices.Min(ratios), slices.Max(ratios))
}

// BenchmarkSpeed times ingest, a cold start and every query.
func BenchmarkSpeed(b *testing.B) {
	s := ofEvents(*events)
	both, columns := race{{figures: map[string][]float64{}}}, []string{"Measure", "Today"}
	if *baseline != "" {
		both = append(both, &contender{binary: *baseline, figures: map[string][]float64{}})
		columns = append(columns, "Baseline", "Today ÷ baseline")
	}
	table(fmt.Sprintf("Speed, %d events, %d labels, medians of %d rounds", *events, len(s.labels), *rounds), columns...)
	both.run(func(c *contender) { c.fill(b, s) })
	both.report("Records", "%.0f")
	both.report("Ingest", "%.0f/s")
	both.report("Ingest, CPU until idle", "%.2f s")
	both.report("Cold start", "%.2f s")
	both.report("Cold start, CPU until ready", "%.2f s")
	both.report("Cold start, CPU until idle", "%.2f s")

	for _, q := range queries(s.shelves) {
		able := slices.DeleteFunc(slices.Clone(both), func(c *contender) bool { return c.binary != "" && c.rig.lacksFieldOf(q) })
		able.run(func(c *contender) {
			got := load(b, c.rig.host(), c.rig.checked(q), *duration)
			c.note(q.name, got.rate())
			c.note(q.name+", p99", ms(got.p99()))
		})
		able.report(q.name, "%.0f/s")
		able.report(q.name+", p99", "%.1f ms")
	}
	for _, c := range both {
		c.note("Peak RSS after queries", c.rig.peakMB())
		c.rig.weave()
	}
	both.report("Peak RSS after queries", "%.0f MB")
	both.run(func(c *contender) {
		times := alone(b, c.rig.host(), c.rig.checked(closure), 0, 30)
		c.note(closure.name, ms(median(times)))
	})
	both.report(closure.name, "%.1f ms")
}

// fill takes the stream into a new rig and starts that again without its cache.
func (c *contender) fill(b *testing.B, s stream) {
	if c.rig != nil {
		c.rig.close()
	}
	r := newRig(b, s.labels)
	r.binary, c.rig = c.binary, r
	r.start()
	before := r.cpu()
	c.note("Ingest", r.ingest(s.frames))
	r.settle()
	c.note("Ingest, CPU until idle", r.cpu()-before)
	c.note("Records", float64(r.records()))
	r.Stop()

	r.dropCache()
	c.note("Cold start", r.start().Seconds())
	c.note("Cold start, CPU until ready", r.cpu())
	r.settle()
	c.note("Cold start, CPU until idle", r.cpu())
}
