package collector

import (
	"cmp"
	"time"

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

// A position is how far the stream has been handed over, as the marks will store it.
type position struct {
	sink   Sink
	began  int64
	cursor int64 // the highest time that is believed
	lag    int64 // how far the network was ahead of cursor's host
	source int64 // the id of the host that cursor or seq came from, or 0
	seq    int64 // the last of source, or 0
	v2At   int64 // see record.V2Cursor

	gauge     gauge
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
			p.seq = sink.Meta(h.seqMark)
		}
	}
	p.gauge.hear("", p.cursor-p.lag, p.cursor)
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

// continuedBy reports whether m can be the first event from our seq. The cursor is
// inclusive, so it is one that we had, or else the very next. A server that has no such seq goes live in silence.
func (p *position) continuedBy(h *host, m *message) bool {
	if h.dialect == firehose { // it was asked for our last, and some hosts begin earlier
		return m.seq == p.seq || m.seq/checks < p.seq/checks && m.timeUS <= p.cursor
	}
	had := m.seq >= p.seq && m.timeUS <= p.cursor && (m.seq == p.seq || !m.ahead)
	return had || m.seq == p.seq+1
}

// advance returns m's changes, followed by the marks that they move.
func (p *position) advance(h *host, m *message, now time.Time) []record.Change {
	skewed := p.compareClocks(m, now)
	changes := append(make([]record.Change, 0, 3), m.writes...)
	if m.change != nil {
		changes = append(changes, m.change)
	}
	changes = p.moveV2Cursor(changes, h, m)
	// Without a seq, the long rewind is over only past the cursor: a crash before must repeat it.
	if p.source != h.id && (h.dialect != v1 || m.timeUS > p.cursor) {
		p.source, p.seq = h.id, 0
		changes = append(changes, record.Reset(record.CursorHost, h.id))
	}
	if m.timeUS != 0 {
		changes = append(changes, p.moveCursor(m))
	}
	if m.timeUS > p.cursor-rewind.Microseconds() { // a replay says nothing of the lag at the cursor
		p.gauge.hear(m.did, m.happened, m.timeUS)
	}
	if lag := p.gauge.lag(p.cursor); lag != p.lag {
		changes = append(changes, p.moveLag(lag))
	}
	if skewed {
		changes = append(changes, lazily(record.Skewed, m.timeUS))
	}
	if h.dialect != v1 {
		changes = append(changes, p.moveSeq(h.seqMark, m.seq))
	}
	return changes
}

// moveV2Cursor leaves record.V2Cursor behind at the first v1 event, and has it follow a v2 replay until that reaches the cursor.
func (p *position) moveV2Cursor(changes []record.Change, h *host, m *message) []record.Change {
	switch {
	case h.dialect == v1 && p.v2At == 0:
		p.v2At = p.reached() - p.lag
	case h.dialect == v1 || p.v2At == 0:
		return changes
	case m.timeUS >= p.cursor:
		p.v2At = 0
		return append(changes, record.Reset(record.V2Cursor, 0))
	default:
		p.v2At = max(p.v2At, m.timeUS-p.lag)
	}
	return append(changes, lazily(record.V2Cursor, p.v2At))
}

// compareClocks reports whether m's time is ahead because our clock is slow, which one event
// cannot show. If no time can be believed for long, it gives m ours, or the cursor would stand still.
func (p *position) compareClocks(m *message, now time.Time) (skewed bool) {
	p.present = now.UnixMicro()
	p.ahead++
	switch {
	case !m.ahead:
		p.ahead = 0
	case m.timeUS != 0 && p.ahead > 1:
		p.present = m.timeUS
		return true
	case p.ahead >= skewedAfter:
		m.timeUS = p.present
	}
	return false
}

// moveCursor takes back a leap that the next event does not follow, unless it is short and
// the event's own time bears it out.
func (p *position) moveCursor(m *message) record.Progress {
	at, from := m.timeUS, p.leaptFrom
	borneOut := !m.ahead && at-p.cursor < failoverRewind.Microseconds() && at-m.happened < rewind.Microseconds()
	p.leaptFrom = 0
	switch {
	case at > p.cursor && borneOut:
		p.cursor = at
	case at > p.cursor:
		p.leaptFrom, p.cursor = cmp.Or(p.cursor, p.began), at
	case from != 0 && at < p.cursor-rewind.Microseconds():
		p.cursor = max(at, min(from, p.cursor))
		return record.Reset(record.Cursor, p.cursor)
	}
	return lazily(record.Cursor, at)
}

// moveLag costs a commit only to lower what is stored, which lazy progress cannot do.
func (p *position) moveLag(lag int64) record.Progress {
	p.lag = lag
	progress := record.Reset(record.CursorLag, lag)
	progress.Lazy = lag >= p.sink.Meta(record.CursorLag)
	return progress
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

// lazily moves a mark forward with the next commit.
func lazily(name record.MetaKey, value int64) record.Progress {
	return record.Progress{Meta: record.Meta{Name: name, Value: value}, Lazy: true}
}
