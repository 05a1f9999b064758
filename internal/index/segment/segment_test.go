package segment_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"endorsed/internal/index/segment"
	"endorsed/internal/testing/testkit"
)

// A doc is what a segment is told, in plain maps.
type doc struct {
	name, value, body string
	rank              int64
	posted            map[segment.Key]bool
	timed             map[segment.Key]int64
	mentions          int
}

// keys has some that are spread evenly, some that share their top bits, and the extremes.
var keys = func() []segment.Key {
	random, all := rand.New(rand.NewPCG(1, 0)), []segment.Key{0, math.MaxUint64 - 3}
	for n := range segment.Key(15) {
		all = append(all, segment.Key(random.Uint64())&^1, 2+2*n, 1<<63+n<<32)
	}
	random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all
}()

func byName(a, b segment.Doc) int { return strings.Compare(a.Name(), b.Name()) }

// build gives the first keys to most docs and the last to few, so that postings take every form.
func build(random *rand.Rand, size int, sorted bool) (*segment.Segment, []doc) {
	b, docs, names := new(segment.Builder), make([]doc, size), make([]string, size)
	for i := range names {
		names[i] = strings.Repeat("n", []int{0, 0, 0, 111, 112, 300}[random.IntN(6)]) + fmt.Sprintf("%016x", random.Uint64())
	}
	if sorted {
		slices.Sort(names)
	}
	for i := range docs {
		d := doc{name: names[i], rank: int64(random.Uint64()), posted: map[segment.Key]bool{}, timed: map[segment.Key]int64{}}
		d.value = strings.Repeat("\x80", random.IntN(3))
		d.body = strings.Repeat(fmt.Sprintf("%016x", random.Uint64()), []int{0, 1, 8, 20}[random.IntN(4)])
		if i == 299 {
			d.body = strings.Repeat(d.name, 10_000) // written in pieces
		}
		b.Add(d.name, []byte(d.value), d.body)
		b.Rank(d.rank)
		for rank, key := range keys {
			for random.IntN(2+rank*rank/4) == 0 { // at times twice
				b.Post(key)
				d.posted[key] = true
				d.mentions++
			}
			if random.IntN(2+rank*rank) == 0 {
				d.timed[key] = []int64{math.MinInt64, -1, 0, 1, math.MaxInt64}[random.IntN(5)]
				b.PostSorted(key, d.timed[key])
				b.PostSorted(key, d.timed[key])
				d.mentions += 2
			}
		}
		docs[i] = d
	}
	return b.Finish(), docs
}

func same[T comparable](t *testing.T, what string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		testkit.Equal(t, what, got, want)
	}
}

func agree(t *testing.T, s *segment.Segment, docs []doc) {
	t.Helper()
	testkit.Equal(t, "docs", s.Len(), len(docs))
	for i, d := range docs {
		got := s.Doc(uint32(i))
		if got.Name() != d.name || got.Value() != d.value || s.KeyCount(uint32(i)) != d.mentions {
			t.Fatalf("doc %d is %q in %d lists, want %+v", i, got, s.KeyCount(uint32(i)), d)
		}
		size := len(d.body)
		same(t, "its rank and size", []int64{s.Rank(uint32(i)), int64(s.BodySize(uint32(i)))}, []int64{d.rank, int64(size)})
		same(t, "its body, and a part", []string{s.Body(uint32(i), 0, size), s.Body(uint32(i), size/2, size/3)}, []string{d.body, d.body[size/2:][:size/3]})
	}
	var inRange, wantInRange []uint32
	sorted := slices.Sorted(slices.Values(append([]segment.Key{1 << 40}, keys...)))
	low, high := sorted[5], sorted[len(sorted)-10]
	for _, key := range sorted {
		posted := agreeOnPosting(t, s.Posting(key), docs, key)
		if low <= key && key < high {
			wantInRange = append(wantInRange, posted...)
		}
		agreeOnSorted(t, s.Sorted(key), docs, key)
	}
	for p := range s.Postings(low, high) {
		inRange = slices.AppendSeq(inRange, p.All)
	}
	same(t, "a range of postings", inRange, wantInRange)
	agreeOnUnion(t, s, docs)

	var lists []segment.Sorted
	for _, key := range sorted {
		if list := s.Sorted(key); list.Len() > 0 {
			lists = append(lists, list)
		}
	}
	if !slices.Equal(s.AppendSorted(nil, sorted), lists) {
		t.Error("the sorted postings differ when they are looked up together")
	}
}

// agreeOnUnion spreads the rarest keys among absent ones, so that they take several strides.
func agreeOnUnion(t *testing.T, s *segment.Segment, docs []doc) {
	t.Helper()
	rarest := keys[len(keys)-20:]
	var asked []segment.Key
	for _, key := range rarest {
		asked = append(append(asked, key), slices.Repeat([]segment.Key{key ^ 1<<20}, 8)...)
	}
	got, want := make([]uint64, (len(docs)+63)/64), make([]uint64, (len(docs)+63)/64)
	for i, d := range docs {
		if slices.ContainsFunc(rarest, func(key segment.Key) bool { return d.posted[key] }) {
			want[i/64] |= 1 << (i % 64)
		}
	}
	s.AddPostings(got, asked)
	same(t, "a union of postings", got, want)
}

func agreeOnPosting(t *testing.T, p segment.Posting, docs []doc, key segment.Key) (want []uint32) {
	t.Helper()
	size, even := (len(docs)+63)/64, 0
	words, wantWords := make([]uint64, size), make([]uint64, size)
	for i, d := range docs {
		if d.posted[key] {
			want = append(want, uint32(i))
			wantWords[i/64] |= 1 << (i % 64)
			even += 1 - i%2
		}
	}
	p.AddTo(words)
	same(t, fmt.Sprint("posting ", key), slices.Collect(p.All), want)
	same(t, "its bits", words, wantWords)
	same(t, "its docs, and the even ones", []int{p.Len(), p.CountIn(slices.Repeat([]uint64{0x5555555555555555}, size))}, []int{len(want), even})
	return want
}

type item struct {
	At   int64
	Name string
}

func agreeOnSorted(t *testing.T, list segment.Sorted, docs []doc, key segment.Key) {
	t.Helper()
	var got, want []item
	for i := range list.Len() {
		at, number := list.At(i)
		got = append(got, item{at, docs[number].name})
	}
	for _, d := range docs {
		if at, timed := d.timed[key]; timed {
			want = append(want, item{at, d.name})
		}
	}
	slices.SortFunc(want, func(a, b item) int { return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Name, b.Name)) })
	same(t, fmt.Sprint("list ", key), got, want)
}

// run makes a merge's segment in both ways, which must give the same bytes.
func run(t *testing.T, merge *segment.Merge) *segment.Segment {
	t.Helper()
	var written bytes.Buffer
	testkit.Must(t, merge.Write(t.Context(), &written))
	opened := openSound(t, &file{data: written.Bytes()})
	onHeap, err := merge.InMemory(t.Context())
	testkit.Must(t, err)
	same(t, "the bytes in memory", onHeap.Bytes(), opened.Bytes())
	return opened
}

func TestSegmentsAndTheirMergesAgreeWithMaps(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))
	for _, compare := range []func(a, b segment.Doc) int{nil, byName} {
		for _, sizes := range [][]int{{0}, {1}, {0, 1, 0}, {2, 2}, {63, 64, 65}, {1, 300, 17, 128}, {2000, 600}} { // the last is written in pieces
			var sources []*segment.Segment
			var docs [][]doc
			for i, size := range sizes {
				s, its := build(random, size, compare != nil)
				if i%2 == 1 {
					s = openSound(t, &file{data: s.Bytes()})
				}
				agree(t, s, its)
				sources, docs = append(sources, s), append(docs, its)
			}
			for _, percent := range []int{0, 20, 100} {
				agreeOnMerge(t, &segment.Merge{Sources: sources, Compare: compare}, docs, func() bool { return random.IntN(100) < percent })
			}
		}
	}
}

func agreeOnMerge(t *testing.T, merge *segment.Merge, docs [][]doc, keep func() bool) {
	t.Helper()
	kept := slices.DeleteFunc(slices.Concat(docs...), func(doc) bool { return !keep() })
	if merge.Compare != nil {
		slices.SortFunc(kept, func(a, b doc) int { return strings.Compare(a.name, b.name) })
	}
	numbers := map[string]uint32{}
	for i, d := range kept {
		numbers[d.name] = uint32(i)
	}
	merge.Keep = func(source int, doc uint32) bool {
		_, isKept := numbers[docs[source][doc].name]
		return isKept
	}
	agree(t, run(t, merge), kept)
	for source, its := range docs {
		want := slices.Repeat([]uint32{segment.Dropped}, len(its))
		for i, d := range its {
			if number, isKept := numbers[d.name]; isKept {
				want[i] = number
			}
		}
		same(t, "the new numbers", merge.Numbers[source], want)
	}
}

func keepAll(int, uint32) bool { return true }

func TestAMergeFailsWithItsContextOrItsWriter(t *testing.T) {
	s, _ := build(rand.New(rand.NewPCG(3, 0)), 10, false)
	merge := &segment.Merge{Sources: []*segment.Segment{s}, Keep: keepAll}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := merge.InMemory(ended); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v from an ended context", err)
	}
	reader, writer := io.Pipe()
	testkit.Must(t, reader.Close())
	if err := merge.Write(t.Context(), writer); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v from a closed pipe", err)
	}
}
