package atfund

import (
	"iter"
	"slices"
	"strings"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

// Two counters follow from the records. endorsements has a row for each subject and account that endorses it,
// however many records say so. subjects counts those rows. The routes and the public keys read nothing else.
var (
	endorsements = &index.Counter{Row: endorsementOf, Post: placeEndorsement, Then: subjects, Group: subjectOfRow}
	subjects     = &index.Counter{Post: placeSubject}
)

// The lists of endorsements, and those of subjects, which have no owner and begin with the most endorsed.
const (
	ofSubject, ofAccount = index.List(0), index.List(1)
	allSubjects, notDIDs = index.List(0), index.List(1)
)

// rowOf sorts by subject and then by DID. A subject may have any character, so a zero in it is followed by a byte that no DID begins with.
func rowOf(subject, did string) string {
	return strings.ReplaceAll(subject, "\x00", "\x00\xff") + "\x00" + did
}

func splitRow(row string) (subject, did string) {
	end := strings.LastIndexByte(row, 0)
	return strings.ReplaceAll(row[:max(end, 0)], "\x00\xff", "\x00"), row[end+1:]
}

func subjectOfRow(row string) string {
	subject, _ := splitRow(row)
	return subject
}

func endorsementOf(e index.Entry) string {
	if subject := e.Link(record.Subject); subject != "" {
		return rowOf(subject, e.DID())
	}
	return ""
}

func placeEndorsement(row string, _ int, on func(index.List, string, int64)) {
	subject, did := splitRow(row)
	on(ofSubject, subject, 0)
	on(ofAccount, did, 0)
}

func placeSubject(subject string, endorsers int, on func(index.List, string, int64)) {
	on(allSubjects, "", -int64(endorsers))
	if !isDID(subject) {
		on(notDIDs, "", -int64(endorsers))
	}
}

// Count returns how many accounts endorse a subject.
func Count(s *index.Snapshot, subject string) int { return s.Counted(subjects).Of(subject) }

func endorses(s *index.Snapshot, did, subject string) bool {
	return s.Counted(endorsements).Of(rowOf(subject, did)) > 0
}

// endorsersOf yields views of the accounts that endorse a subject, in order, from beyond a DID.
func endorsersOf(s *index.Snapshot, subject, after string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for place := range s.Counted(endorsements).Read(ofSubject, &index.ListPosition{Row: rowOf(subject, after)}, subject) {
			if _, did := splitRow(place.Row); !yield(did) {
				return
			}
		}
	}
}

// endorsedBy yields views of the subjects that an account endorses, in order, from beyond one.
func endorsedBy(s *index.Snapshot, did, after string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for place := range s.Counted(endorsements).Read(ofAccount, &index.ListPosition{Row: rowOf(after, did)}, did) {
			if !yield(subjectOfRow(place.Row)) {
				return
			}
		}
	}
}

// endorsedAmong yields, in order, each subject that any of some distinct accounts endorses, with those
// who do, in order too. The next subject overwrites that list, which has views. It reads only those accounts' rows.
func endorsedAmong(s *index.Snapshot, dids []string) iter.Seq2[string, []string] {
	return func(yield func(string, []string) bool) {
		var last string
		var endorsers []string
		for place := range s.Counted(endorsements).Read(ofAccount, nil, dids...) {
			subject, did := splitRow(place.Row)
			if subject != last && endorsers != nil {
				if !yield(strings.Clone(last), endorsers) {
					return
				}
				endorsers = endorsers[:0]
			}
			last, endorsers = subject, append(endorsers, did)
		}
		if endorsers != nil {
			yield(strings.Clone(last), endorsers)
		}
	}
}

// mostEndorsed yields the subjects of a list, from beyond a rank.
func mostEndorsed(s *index.Snapshot, list index.List, after rank) iter.Seq[rank] {
	return func(yield func(rank) bool) {
		var from *index.ListPosition
		if after != (rank{}) {
			from = &index.ListPosition{At: -int64(after.Score), Row: after.Subject}
		}
		for place := range s.Counted(subjects).Read(list, from, "") {
			if !yield(rank{int(-place.At), strings.Clone(place.Row)}) {
				return
			}
		}
	}
}

// firstOf copies up to limit of some texts, and says whether others follow.
func firstOf(texts iter.Seq[string], limit int) (page []string, more bool) {
	page = []string{}
	for text := range texts {
		if len(page) == limit {
			return page, true
		}
		page = append(page, strings.Clone(text))
	}
	return page, false
}

// A circle is some accounts, made ready to be counted among the endorsers of any number of subjects.
type circle struct {
	snapshot *index.Snapshot
	dids     []string // sorted
	rows     index.CountedRows
}

func newCircle(s *index.Snapshot, dids []string) circle {
	return circle{s, slices.Sorted(slices.Values(dids)), s.Counted(endorsements).Select(ofAccount, dids)}
}

// tally counts the accounts that endorse any of one subject's names, and those of them in the circle.
func (c circle) tally(names []string) (count, among int) {
	s := c.snapshot
	names = slices.SortedFunc(slices.Values(names), func(a, b string) int { return Count(s, b) - Count(s, a) })
	count = Count(s, names[0])
	among = c.rows.Len(ofSubject, names[0], count)
	for i := 1; i < len(names); i++ { // only the less endorsed names are read
		for did := range endorsersOf(s, names[i], "") {
			if slices.ContainsFunc(names[:i], func(name string) bool { return endorses(s, did, name) }) {
				continue
			}
			count++
			if _, inCircle := slices.BinarySearch(c.dids, did); inCircle {
				among++
			}
		}
	}
	return count, among
}

// endorsersOfAny returns a page of the accounts that endorse any of one subject's names.
func endorsersOfAny(s *index.Snapshot, names []string, after string, limit int) (page []string, more bool) {
	page = []string{}
	for _, name := range names {
		some, others := firstOf(endorsersOf(s, name, after), limit)
		page, more = append(page, some...), more || others
	}
	slices.Sort(page)
	page = slices.Compact(page)
	return page[:min(len(page), limit)], more || len(page) > limit
}
