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
	name, value string
	posted      map[segment.Key]bool
	placed      map[segment.Key]int64
	mentions    int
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

// build gives the first keys to most docs and the last to few, so that postings take every form.
func build(random *rand.Rand, size int) (*segment.Segment, []doc) {
	b, docs := new(segment.Builder), make([]doc, size)
	for i := range docs {
		d := doc{posted: map[segment.Key]bool{}, placed: map[segment.Key]int64{}}
		d.name = strings.Repeat("n", []int{0, 0, 0, 111, 112, 300}[random.IntN(6)]) + fmt.Sprintf("%016x", random.Uint64())
		d.value = strings.Repeat("\x80", random.IntN(3))
		b.Add(d.name, []byte(d.value), "")
		for rank, key := range keys {
			for random.IntN(2+rank*rank/4) == 0 { // at times twice
				b.Post(key)
				d.posted[key] = true
				d.mentions++
			}
			if random.IntN(2+rank*rank) == 0 {
				d.placed[key] = []int64{math.MinInt64, -1, 0, 1, math.MaxInt64}[random.IntN(5)]
				b.Place(key, d.placed[key])
				b.Place(key, d.placed[key])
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
	}
	var inRange, wantInRange []uint32
	sorted := slices.Sorted(slices.Values(append([]segment.Key{1 << 40}, keys...)))
	low, high := sorted[5], sorted[len(sorted)-10]
	for _, key := range sorted {
		posted := agreeOnPosting(t, s.Posting(key), docs, key)
		if low <= key && key < high {
			wantInRange = append(wantInRange, posted...)
		}
		agreeOnLane(t, s.Lane(key), docs, key)
	}
	for p := range s.Postings(low, high) {
		inRange = slices.AppendSeq(inRange, p.All)
	}
	same(t, "a range of postings", inRange, wantInRange)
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

type stop struct {
	At   int64
	Name string
}

func agreeOnLane(t *testing.T, lane segment.Lane, docs []doc, key segment.Key) {
	t.Helper()
	var got, want []stop
	for i := range lane.Len() {
		at, number := lane.At(i)
		got = append(got, stop{at, docs[number].name})
	}
	for _, d := range docs {
		if at, placed := d.placed[key]; placed {
			want = append(want, stop{at, d.name})
		}
	}
	slices.SortFunc(want, func(a, b stop) int { return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Name, b.Name)) })
	same(t, fmt.Sprint("lane ", key), got, want)
}

// run makes a merge's segment in both ways, which must give the same bytes.
func run(t *testing.T, merge *segment.Merge) *segment.Segment {
	t.Helper()
	var written bytes.Buffer
	testkit.Must(t, merge.Write(t.Context(), &written))
	opened, err := segment.Open(&file{data: written.Bytes()}, func() { t.Error("a sound file was called damaged") })
	testkit.Must(t, err)
	held, err := merge.InMemory(t.Context())
	testkit.Must(t, err)
	same(t, "the bytes in memory", held.Bytes(), opened.Bytes())
	return opened
}

func TestSegmentsAndTheirMergesAgreeWithMaps(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))
	for _, sizes := range [][]int{{0}, {1}, {0, 1, 0}, {2, 2}, {63, 64, 65}, {1, 300, 17, 128}, {2000, 600}} { // the last is written in pieces
		var sources []*segment.Segment
		var docs [][]doc
		for _, size := range sizes {
			s, its := build(random, size)
			agree(t, s, its)
			sources, docs = append(sources, s), append(docs, its)
		}
		for _, percent := range []int{0, 20, 100} {
			var kept []doc
			merge := &segment.Merge{Sources: sources, Keep: func(source int, doc uint32) bool { return int(doc*37+uint32(source))%100 < percent }}
			merged := run(t, merge)
			for source, numbers := range merge.Numbers {
				for i, number := range numbers {
					if number != segment.Dropped {
						same(t, "a new number", []int{int(number)}, []int{len(kept)})
						kept = append(kept, docs[source][i])
					}
				}
			}
			if percent == 0 && len(kept) > 0 || percent == 100 && len(kept) != len(slices.Concat(docs...)) {
				t.Fatalf("%d%% of %v came to %d", percent, sizes, len(kept))
			}
			agree(t, merged, kept)
		}
	}
}

func keepAll(int, uint32) bool { return true }

func TestAMergeFailsWithItsContextOrItsWriter(t *testing.T) {
	s, _ := build(rand.New(rand.NewPCG(3, 0)), 10)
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
