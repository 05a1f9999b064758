package collector

import (
	"cmp"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/record"
)

const (
	// rewind covers events that a host sends out of order.
	rewind = 5 * time.Second
	// failoverRewind covers the difference between two hosts' arrival times, lag aside.
	failoverRewind = 5 * time.Minute
	// leastTime divides cursors: a v2 server reads a lower one as a seq.
	leastTime int64 = 1e15
	// skewedAfter is how many events in a row must be ahead of our clock for ours to stand in for theirs.
	skewedAfter = 10
)

// A position is how far the stream has been handed over, as the store will have it.
//
// A seq is exact, but means something only to the host that gave it. The cursor is a time by that host's
// clock, which another host's may differ from, and which says nothing of how late the events reached it.
// So the same host resumes from its seq or just before the cursor, and any other from well before the cursor
// less the lag. A v1 host sends no resyncs, so after time on one, a v2 host replays from where v2 was left.
//
// Either clock may be wrong, and a cursor that is too high would skip events. So a time in the future counts
// only if the events agree that our clock is slow, and a leap counts only if the next event follows it.
type position struct {
	sink   Sink
	began  int64
	cursor int64 // the highest time that is believed
	lag    int64 // how far the network was ahead of cursor's host
	source int64 // the id of the host that cursor or seq came from, or 0
	seq    int64 // the last of source, or 0
	v2At   int64 // see record.V2Cursor

	samples   []sample
	present   int64 // a time that the host's clock has surely reached
	ahead     int   // events in a row whose times are in the future
	leaptFrom int64 // the cursor before the last event, if that one moved it
}

func storedPosition(sink Sink, hosts []host) position {
	p := position{
		sink: sink, began: sink.Meta(record.Began), cursor: sink.Meta(record.Cursor),
		lag: sink.Meta(record.CursorLag), source: sink.Meta(record.CursorHost), v2At: sink.Meta(record.V2Cursor),
		present: max(time.Now().UnixMicro(), sink.Meta(record.Skewed)),
	}
	// Any other host's seq is stale.
	for _, h := range hosts {
		if h.dialect != v1 && h.id == p.source {
			p.seq = sink.Meta(h.seqKey)
		}
	}
	p.addSample("", p.cursor-p.lag, p.cursor)
	return p
}

// reached is the time up to which the stream has been handed over.
func (p *position) reached() int64 { return cmp.Or(min(p.cursor, p.present), p.began) }

// resume returns the seq or the time at which h must start for nothing to be missed.
func (p *position) resume(h *host) int64 {
	afterFailover := p.reached() - p.lag - failoverRewind.Microseconds()
	switch {
	case h.dialect == firehose: // its cursor is exclusive
		return max(0, p.seq/checks-1)
	case h.dialect == v2 && p.source == h.id && p.seq != 0:
		return p.seq
	case h.dialect == v2 && p.v2At != 0:
		return max(leastTime, min(afterFailover, p.v2At-failoverRewind.Microseconds()))
	case h.dialect == v2:
		return max(leastTime, afterFailover)
	case p.source == h.id || p.source == 0:
		return max(1, p.reached()-rewind.Microseconds())
	}
	return max(1, afterFailover)
}

// cannotResume reports whether h cannot go on from p, because one of the two is a firehose's.
func (p *position) cannotResume(h *host) bool {
	if h.dialect == firehose {
		return p.seq == 0 && p.cursor != 0
	}
	return p.source >= firehoseIDs
}

// continuedBy reports whether e can be the first event from our seq. The cursor is
// inclusive, so it is one that we had, or else the very next. A server that has no such seq goes live in silence.
func (p *position) continuedBy(h *host, e *event) bool {
	if h.dialect == firehose { // it was asked for our last, and some hosts begin earlier
		return e.seq == p.seq || e.seq/checks < p.seq/checks && e.timeUS <= p.cursor
	}
	had := e.seq >= p.seq && e.timeUS <= p.cursor && (e.seq == p.seq || !e.ahead)
	return had || e.seq == p.seq+1
}

// advance returns e's changes, followed by the metadata that they move.
func (p *position) advance(h *host, e *event, now time.Time) []record.Change {
	skewed := p.compareClocks(e, now)
	changes := p.moveV2Cursor(e.changes, h, e)
	// Without a seq, the long rewind is over only past the cursor: a crash before must repeat it.
	if p.source != h.id && (h.dialect != v1 || e.timeUS > p.cursor) {
		p.source, p.seq = h.id, 0
		changes = append(changes, record.Reset(record.CursorHost, h.id))
	}
	if e.timeUS != 0 {
		changes = append(changes, p.moveCursor(e))
	}
	if e.timeUS > p.cursor-rewind.Microseconds() { // a replay says nothing of the lag at the cursor
		p.addSample(e.did, e.happened, e.timeUS)
	}
	if lag := p.estimateLag(); lag != p.lag {
		p.lag = lag
		progress := record.Reset(record.CursorLag, lag)
		progress.Lazy = lag >= p.sink.Meta(record.CursorLag) // lazy progress cannot lower what is stored
		changes = append(changes, progress)
	}
	if skewed {
		changes = append(changes, lazily(record.Skewed, e.timeUS))
	}
	if h.dialect != v1 {
		changes = append(changes, p.moveSeq(h.seqKey, e.seq))
	}
	return changes
}

// moveV2Cursor leaves record.V2Cursor behind at the first v1 event, and has it follow a v2 replay until that reaches the cursor.
func (p *position) moveV2Cursor(changes []record.Change, h *host, e *event) []record.Change {
	switch {
	case h.dialect == v1 && p.v2At == 0:
		p.v2At = p.reached() - p.lag
	case h.dialect == v1 || p.v2At == 0:
		return changes
	case e.timeUS >= p.cursor:
		p.v2At = 0
		return append(changes, record.Reset(record.V2Cursor, 0))
	default:
		p.v2At = max(p.v2At, e.timeUS-p.lag)
	}
	return append(changes, lazily(record.V2Cursor, p.v2At))
}

// compareClocks reports whether e's time is ahead because our clock is slow, which one event
// cannot show. If no time can be believed for long, it gives e ours, or the cursor would stand still.
func (p *position) compareClocks(e *event, now time.Time) (skewed bool) {
	p.present = now.UnixMicro()
	p.ahead++
	switch {
	case !e.ahead:
		p.ahead = 0
	case e.timeUS != 0 && p.ahead > 1:
		p.present = e.timeUS
		return true
	case p.ahead >= skewedAfter:
		e.timeUS = p.present
	}
	return false
}

// moveCursor takes back a leap that the next event does not follow, unless it is short and
// the event's own time confirms it.
func (p *position) moveCursor(e *event) record.Progress {
	at, from := e.timeUS, p.leaptFrom
	confirmed := !e.ahead && at-p.cursor < failoverRewind.Microseconds() && at-e.happened < rewind.Microseconds()
	p.leaptFrom = 0
	switch {
	case at > p.cursor && confirmed:
		p.cursor = at
	case at > p.cursor:
		p.leaptFrom, p.cursor = cmp.Or(p.cursor, p.began), at
	case from != 0 && at < p.cursor-rewind.Microseconds():
		p.cursor = max(at, min(from, p.cursor))
		return record.Reset(record.Cursor, p.cursor)
	}
	return lazily(record.Cursor, at)
}

// moveSeq replaces a stored seq that we did not resume from, as it may be another instance's.
func (p *position) moveSeq(name record.MetaKey, seq int64) record.Progress {
	first := p.seq == 0
	p.seq = seq
	if first {
		return record.Reset(name, seq)
	}
	return lazily(name, seq)
}

const (
	// lagSamples is how many accounts' last events a host's lag is estimated from.
	lagSamples = 15
	// lagStep is coarse, so that a host on time never changes the stored lag.
	lagStep = time.Minute
)

// A sample is the last event of one account. A host's own clock does not show how
// far it runs behind the network, so that is estimated from the events' own times.
type sample struct {
	did      syntax.DID
	happened int64
	late     int64 // by how much it arrived after that
}

// addSample ignores a time that lies in the future or further back than any relay replays, as a rev from a counter does.
func (p *position) addSample(did syntax.DID, happened, arrived int64) {
	if happened < arrived-record.Retention.Microseconds() || happened > arrived+lagStep.Microseconds() {
		return
	}
	p.samples = slices.DeleteFunc(p.samples, func(s sample) bool { return s.did == did })
	if len(p.samples) == lagSamples {
		p.samples = slices.Delete(p.samples, 0, 1)
	}
	p.samples = append(p.samples, sample{did, happened, arrived - happened})
}

// estimateLag is how far before the cursor the median sample happened, which a few odd clocks
// cannot move. A thin stream is not a late one, so some sample must also have arrived that late.
func (p *position) estimateLag() int64 {
	step := lagStep.Microseconds()
	ages, latest := make([]int64, 0, lagSamples), int64(0)
	for _, s := range p.samples {
		ages, latest = append(ages, p.cursor-s.happened), max(latest, s.late)
	}
	if latest < step {
		return 0
	}
	slices.Sort(ages)
	// A tie goes to the longer rewind, unless that would cost a backfill.
	age := ages[len(ages)/2]
	if age > window.Microseconds() {
		age = ages[(len(ages)-1)/2]
	}
	return max(0, min(age, latest)) / step * step
}
