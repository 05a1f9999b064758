package index

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"endorsed/internal/index/segment"
	"endorsed/internal/index/table"
	"endorsed/internal/record"
)

// A write has two stages. A Batch is first built into a segment for each table that it touches, which is most of the
// work and needs no lock. A transaction then adds those to a copy of the current snapshot, where each row replaces its
// last version, and works out all that follows from the rows: what is visible, the labels, the counters and the apps' flags.

// A Put is a row to index, with its facts if it is a record.
type Put struct {
	Row   record.Row
	Facts record.Facts
}

// Prepare works out the facts of a stored row.
func (x *Index) Prepare(row record.Row) Put {
	if r, ok := row.(record.Record); ok {
		if collection := x.Catalog.Get(r.Collection()); collection != nil {
			return Put{row, collection.Facts(r)}
		}
	}
	return Put{Row: row}
}

// lists counts the postings that its facts put it in.
func (p *Put) lists() int { return len(p.Facts.Links) + len(p.Facts.Terms) + len(p.Facts.Tokens) }

// A Batch gathers rows for Apply. Of two rows with one key, the later wins.
type Batch struct {
	index *Index
	puts  [][]*Put // by table
	size  int
}

// NewBatch begins a batch with some rows.
func (x *Index) NewBatch(puts []Put) *Batch {
	b := &Batch{index: x, puts: make([][]*Put, firstCollection+len(x.Catalog.All))}
	for i := range puts {
		b.add(&puts[i])
	}
	return b
}

// AddStored takes rows whose facts are still to be read.
func (b *Batch) AddStored(rows []record.Row) {
	for _, row := range rows {
		b.add(new(b.index.Prepare(row)))
	}
}

// What a row takes in a batch besides its body, and what each of its lists does, with what building them takes.
const batchRowBytes, batchListBytes = 512, 32

func (b *Batch) add(put *Put) {
	id := metaTable
	switch row := put.Row.(type) {
	case record.Record:
		id = cmp.Or(b.index.Catalog.tables[row.Collection()], unindexedTable)
		b.size += len(row.Body) + batchListBytes*put.lists()
	case record.Actor:
		id = actorTable
	case record.Label:
		id = labelTable
	}
	b.puts[id], b.size = append(b.puts[id], put), b.size+batchRowBytes
}

// Size is about the bytes that b takes.
func (b *Batch) Size() int { return b.size }

// build returns a segment or nil for each table, and leaves b empty.
func (b *Batch) build() []*segment.Segment {
	segments := make([]*segment.Segment, len(b.puts))
	var building sync.WaitGroup
	for id, puts := range b.puts {
		if puts != nil {
			building.Go(func() { segments[id] = newBuilder(&b.index.current.Load().tables[id]).build(puts) })
		}
	}
	building.Wait()
	clear(b.puts)
	b.size = 0
	return segments
}

// A builder makes a segment for a table.
type builder struct {
	docs  segment.Builder
	table Table
	seed  seed
	value []byte // room to encode a row
}

func newBuilder(t *Table) *builder {
	return &builder{table: Table{layout: t.layout, collection: t.collection, rules: t.rules}, seed: t.snapshot.seed}
}

func (b *builder) build(puts []*Put) *segment.Segment {
	const usualRowBytes, otherLists = 400, 10
	lists := 0
	for _, put := range puts {
		lists += put.lists() + otherLists
	}
	b.docs.Grow(usualRowBytes*len(puts), lists)
	if b.table.collection != nil {
		sortByKey(puts)
	}
	for _, put := range puts {
		switch row := put.Row.(type) {
		case record.Record:
			b.addRecord(row, &put.Facts)
		case record.Actor:
			b.addActor(row, true)
		case record.Label:
			b.addLabel(row)
		case record.Meta:
			b.addMeta(row)
		}
	}
	return b.finish()
}

// add begins the doc of a row, which will be found by id. Its entry has no ordinal, and lasts until the next.
func (b *builder) add(id, name string, value []byte, body string) Entry {
	doc := b.docs.Add(name, value, body)
	b.post(names, id)
	b.table.lastBody, b.value = body, value[:0]
	return Entry{table: &b.table, doc: doc}
}

func (b *builder) post(in space, text string) { b.docs.Post(b.seed.hash(text).in(in)) }

func (b *builder) postWord(word string) {
	key, _ := wordRange(word)
	b.docs.Post(key)
}

// finish returns nil if no row was added.
func (b *builder) finish() *segment.Segment {
	if b.docs.Len() == 0 {
		return nil
	}
	return b.docs.Finish()
}

func (b *builder) addRecord(r record.Record, facts *record.Facts) {
	c, author := b.table.collection, string(r.DID())
	if c == nil {
		b.add(r.URI, r.URI, appendRow(b.value, r, &record.Facts{}), "")
		b.post(authors, author)
		return
	}
	r.SortAt = c.SortAt(r, facts.CreatedAt != 0)
	e := b.add(r.URI, nameOf(r.Ref), appendRow(b.value, r, facts), r.Body)
	b.post(authors, author)
	b.postLinks(facts.Links)
	if r.Deleted() || needed(c, facts) != nil {
		b.docs.PostSorted(perishable, r.IndexedAt)
	}
	if !e.conforms() {
		return
	}
	if r.RKey() == record.Self {
		b.post(selves, author)
	}
	for _, term := range facts.Terms {
		b.docs.Post(hash(term).in(names))
	}
	for _, token := range facts.Tokens {
		b.docs.Post(hash(token).in(names))
	}
	for _, column := range b.table.layout.textColumns { // so that they can be looked up in any case
		if text, ok := facts.Values.Short(column); ok && len(text) <= record.ShortValue {
			b.post(foldedSpace(column), lowerASCII(text))
		}
	}
	b.postInOrders(e)
	for _, timeline := range b.table.rules.Timelines {
		in := b.seed.space(timeline.Name)
		timeline.Post(e, func(owner string, at int64) { b.docs.PostSorted(b.seed.hash(owner).in(in), at) })
	}
}

func (b *builder) postLinks(all []record.Link) {
	for links := range byPath(all) {
		in := b.seed.space(string(links[0].Path))
		for _, link := range links {
			if link.Path == record.Word {
				b.postWord(link.Target)
			} else {
				b.post(in, link.Target)
			}
		}
	}
}

// Apply publishes some drops, a batch and a step, all at once. It leaves the batch empty, to be filled again.
func (x *Index) Apply(drops []record.Key, batch *Batch, step Step) {
	x.apply(drops, batch, nil, func(*Delta) (Step, bool) { return step, true })
}

// ApplyIf does the work of Apply on the rows, and then waits for stored to say whether to publish it.
func (x *Index) ApplyIf(drops []record.Key, batch *Batch, stored func(*Delta) (Step, bool)) {
	x.apply(drops, batch, &Delta{Records: make([]Changed, 0, batch.size/batchRowBytes)}, stored)
}

func (x *Index) apply(drops []record.Key, batch *Batch, delta *Delta, stored func(*Delta) (Step, bool)) {
	segments := batch.build()
	x.update(func(tx *txn) bool {
		tx.delta = delta
		tx.next.version += 1 + uint64(len(drops))
		for _, key := range drops {
			tx.drop(tx.next.row(key))
		}
		for id, s := range segments {
			if s != nil {
				tx.add(&tx.next.tables[id], s)
				tx.next.version += uint64(s.Len())
			}
		}
		tx.settle()
		if delta != nil {
			delta.Before, delta.After, delta.Costs = x.current.Load().clone(), tx.next.clone(), tx.costs
			delta.Before.gains, delta.After.gains = tx.usage, tx.usage
		}
		step, ok := stored(delta)
		tx.advance(step)
		return ok
	})
	if slices.ContainsFunc(x.current.Load().tables, func(t Table) bool { return t.rows.Overdue(x.largestMerge(&t)) }) {
		x.Merge(context.Background(), Lightly)
	}
}

// A txn makes the next snapshot.
type txn struct {
	next  *Snapshot
	rows  *table.Txn
	usage map[hash]Usage // what each author has gained
	costs Costs
	// delta notes what the public keys may depend on. It is nil unless the rows are of this process's own commit.
	delta *Delta

	// What settle has left to do.
	changed [][]Entry       // by table: the entries for Rules.Reflag
	unsure  map[string]bool // the DIDs that may need a row in the actors' table, or no longer
	gains   map[*Counter]map[string]int
}

func begin(base *Snapshot) *txn {
	return &txn{
		next: base.successor(), rows: table.Begin(), usage: map[hash]Usage{}, costs: Costs{},
		changed: make([][]Entry, len(base.tables)), unsure: map[string]bool{}, gains: map[*Counter]map[string]int{},
	}
}

// update runs a transaction on the current snapshot, and publishes the result if edit says so.
func (x *Index) update(edit func(*txn) bool) {
	x.writing.Lock()
	defer x.writing.Unlock()
	if tx := begin(x.current.Load()); edit(tx) {
		x.publish(tx.next, tx.usage)
	}
}

// set passes over the zero Entry.
func (tx *txn) set(e Entry, flag Flag, on bool) {
	if e.Exists() {
		tx.rows.Set(&e.table.rows, e.ord, flag, on)
	}
}

// add gives a table a segment, unless that is nil. Each of its rows replaces its last version.
func (tx *txn) add(t *Table, s *segment.Segment) {
	if s == nil {
		return
	}
	base := tx.rows.Append(&t.rows, s)
	for doc := range uint32(s.Len()) {
		next := Entry{t, base + doc, s.Doc(doc)}
		tx.replace(t, t.find(next.id()), next)
	}
}

func (tx *txn) drop(e Entry) {
	if e.Exists() {
		tx.replace(e.table, e, Entry{})
	}
}

// replace takes the zero Entry for either old or next.
func (tx *txn) replace(t *Table, old, next Entry) {
	wasVisible := old.Visible()
	if old.Exists() {
		tx.rows.Delete(&t.rows, old.ord)
		tx.set(old, visible, false)
	}
	tx.set(next, current, true)
	switch {
	case t.layout.id == actorTable:
		tx.replaceActor(old, next, wasVisible)
	case t.layout.id == labelTable:
		tx.replaceLabel(old, next)
	case t.collection != nil:
		tx.replaceRecord(old, next)
	}
}

func (tx *txn) replaceRecord(old, next Entry) {
	if old.Exists() {
		tx.addUsage(old, -1)
		tx.noteChanged(old)
		tx.count(old, false)
	}
	if !next.Exists() {
		tx.unsure[old.did()] = true
		tx.noteLabelsOn(old)
		return
	}
	tx.labelRecord(next)
	tx.addUsage(next, +1)
	tx.noteChanged(next)
	actor := tx.next.actor(next.did())
	if !actor.Exists() {
		tx.unsure[next.did()] = true
	}
	tx.setRecordVisible(next, !actor.Has(hidden))
}

func (tx *txn) addUsage(e Entry, sign int) {
	const listBytes = 16 // that a word or a link takes at most
	s, doc := e.locate()
	gain := Usage{Rows: sign, Bytes: sign * max(s.BodySize(doc), listBytes*s.KeyCount(doc))}
	if e.table.collection.Subject != nil && e.row().link(record.Subject) != "" {
		gain.Subjects = sign
	}
	author := tx.next.seed.hash(e.did())
	tx.usage[author] = tx.usage[author].plus(gain)
}

// noteChanged follows a record that has come or gone, or become visible or hidden.
func (tx *txn) noteChanged(e Entry) {
	tx.delta.noteRecord(e, e.did())
	if id := e.table.layout.id; e.table.rules.Reflag != nil {
		tx.changed[id] = append(tx.changed[id], e)
	}
}

// settle works out what follows from the rows, now that they are all in.
func (tx *txn) settle() {
	tx.settleActors()
	for _, counter := range tx.next.Catalog().counters {
		tx.settleCounter(counter)
	}
	for id, changed := range tx.changed {
		if changed != nil {
			tx.reflag(tx.next.tables[id].rules, changed)
		}
	}
}

// Costs has the rows that were read because of each author's records in one write, beyond the usual.
type Costs map[syntax.DID]int

// reflag runs Rules.Reflag. Some records count only while another allows it, and a count cannot afford a join for each
// row. So the join is done on writing, and kept as flags. One edit may then read any number of records that link to it.
// That is metered but never refused, since the flags must follow from the rows. It is for the writer to delay the author.
func (tx *txn) reflag(rules *Rules, changed []Entry) {
	const usualRows = 32
	excess, affected := -usualRows*len(changed), 0
	tx.next.meter = func(rows int) bool {
		excess += rows
		return true
	}
	rules.Reflag(tx.next, changed, func(e Entry, flag Flag, on bool) {
		if e.Exists() && e.Has(flag) != on {
			tx.set(e, flag, on)
			tx.delta.noteRecord(e, changed[affected%len(changed)].did()) // they share what it costs
			affected++
		}
	})
	tx.next.meter = nil
	if excess < len(changed) {
		return
	}
	for _, e := range changed {
		tx.costs[syntax.DID(e.DID())] += excess / len(changed)
	}
}
