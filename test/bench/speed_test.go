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
	later   [][]byte             // the events that the rig has yet to get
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

// prepare is run for a step that the later measures need: if it is not chosen itself, each takes one turn.
func (r race) prepare(name string, turn func(*contender)) {
	if chosen(name) {
		r.run(turn)
		return
	}
	for _, c := range r {
		turn(c)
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
	if median(base) == 0 {
		row(measure, format+" | "+format+" | ", median(today), 0.0)
		return
	}
	row(measure, format+" | "+format+" | %.2f (%.2f to %.2f)",
		median(today), median(base), median(today)/median(base), slices.Min(ratios), slices.Max(ratios))
}

// BenchmarkSpeed times ingest, a cold start, every query, and a count beside costly ones.
func BenchmarkSpeed(b *testing.B) {
	s := ofEvents(*events)
	both, columns := race{{figures: map[string][]float64{}}}, []string{"Measure", "Today"}
	if *baseline != "" {
		both = append(both, &contender{binary: *baseline, figures: map[string][]float64{}})
		columns = append(columns, "Baseline", "Today ÷ baseline")
	}
	table(fmt.Sprintf("Speed, %d events, %d labels, medians of %d rounds", *events, len(s.labels), *rounds), columns...)
	both.prepare("Ingest", func(c *contender) { c.fill(b, s) })
	both.report("Records", "%.0f")
	if chosen("Ingest") {
		both.report("Ingest", "%.0f/s")
		both.report("Ingest, CPU until idle", "%.2f s")
	}
	both.prepare("Cold start", (*contender).coldStart)
	if chosen("Cold start") {
		both.report("Cold start", "%.2f s")
		both.report("Cold start, CPU until ready", "%.2f s")
		both.report("Cold start, CPU until idle", "%.2f s")
	}

	both.ask("A page of 20 with nested fields", (*rig).nestedPages)
	for _, q := range queries(s.shelves) {
		able := slices.DeleteFunc(slices.Clone(both), func(c *contender) bool {
			return chosen(q.name) && c.binary != "" && c.rig.lacksFieldOf(q)
		})
		able.ask(q.name, func(r *rig) source { return r.checked(q) })
	}
	for _, c := range both {
		c.note("Peak RSS after queries", c.rig.peakMB())
	}
	both.report("Peak RSS after queries", "%.0f MB")
	for _, lists := range costlySizes {
		both.countBeside(lists)
	}
	both.askClosure()
}

// ask puts a query under load, and reports its rate, its p99 and the daemon's CPU for each request.
func (r race) ask(name string, requests func(*rig) source) {
	if !chosen(name) {
		return
	}
	r.run(func(c *contender) {
		next := requests(c.rig)
		before := c.rig.cpu()
		got := load(c.rig.b, c.rig.host(), next, *duration)
		c.note(name+", CPU", (c.rig.cpu()-before)*1e6/float64(len(got.times)))
		c.note(name, got.rate())
		c.note(name+", p99", ms(got.p99()))
	})
	r.report(name, "%.0f/s")
	r.report(name+", p99", "%.1f ms")
	r.report(name+", CPU", "%.0f µs")
}

// countBeside also reports the costly queries, since a daemon that refuses them has an easier time.
func (r race) countBeside(lists int) {
	name := fmt.Sprintf("A count beside costly queries of %d conditions", lists*conditions)
	if !chosen(name) {
		return
	}
	r.run(func(c *contender) {
		got := c.rig.countBeside(lists, &c.later)
		c.rig.settle()
		c.note(name, ms(median(got.times)))
		c.note(name+", p99", ms(got.p99()))
		c.note(name+", those answered", float64(got.answered)/got.elapsed.Seconds())
	})
	r.report(name, "%.2f ms")
	r.report(name+", p99", "%.1f ms")
	r.report(name+", those answered", "%.1f/s")
}

func (r race) askClosure() {
	if !chosen(closure.name) {
		return
	}
	for _, c := range r {
		c.rig.weave()
	}
	r.run(func(c *contender) {
		times := alone(c.rig.b, c.rig.host(), c.rig.checked(closure), 0, 30)
		c.note(closure.name, ms(median(times)))
	})
	r.report(closure.name, "%.1f ms")
}

// fill takes the stream into a new rig.
func (c *contender) fill(b *testing.B, s stream) {
	if c.rig != nil {
		c.rig.close()
	}
	r := newRig(b, nil)
	r.binary, c.rig, c.later = c.binary, r, s.later
	r.label(s.labels)
	r.start()
	before := r.cpu()
	c.note("Ingest", r.ingest(s.frames))
	r.settle()
	c.note("Ingest, CPU until idle", r.cpu()-before)
	c.note("Records", float64(r.records()))
}

// coldStart starts the rig again without its files.
func (c *contender) coldStart() {
	r := c.rig
	r.Stop()
	r.dropCache()
	c.note("Cold start", r.start().Seconds())
	c.note("Cold start, CPU until ready", r.cpu())
	r.settle()
	c.note("Cold start, CPU until idle", r.cpu())
}
