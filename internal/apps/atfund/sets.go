package atfund

import (
	"iter"
	"slices"
	"strings"

	"endorsed/internal/app/seq"
	"endorsed/internal/index"
	"endorsed/internal/record"
)

// An account counts once for a subject, however many of its records say so. So the counter
// endorsements has one row for each such pair, and the counter subjects counts those rows
// by subject. The routes and the public keys read nothing else.
var (
	endorsements = &index.Counter{Row: endorsementOf, Post: postEndorsement, Then: subjects, Group: subjectOfRow}
	subjects     = &index.Counter{Post: postSubject}
)

// The lists of endorsements, and those of subjects, which have no owner and begin with the most endorsed.
const (
	ofSubject, ofAccount = index.List(0), index.List(1)
	allSubjects, notDIDs = index.List(0), index.List(1)
)

// rowOf sorts by subject and then by DID. A subject may have any character, so a zero
// in it is followed by a byte that no DID begins with.
func rowOf(subject, did string) string {
	return strings.ReplaceAll(subject, "\x00", "\x00\xff") + "\x00" + did
}

func subjectOfRow(row string) string {
	return strings.ReplaceAll(row[:max(strings.LastIndexByte(row, 0), 0)], "\x00\xff", "\x00")
}

func didOfRow(row string) string { return row[strings.LastIndexByte(row, 0)+1:] }

func endorsementOf(e index.Entry) string {
	if subject := e.Link(record.Subject); subject != "" {
		return rowOf(subject, e.DID())
	}
	return ""
}

func postEndorsement(row string, _ int, on func(index.List, string, int64)) {
	on(ofSubject, subjectOfRow(row), 0)
	on(ofAccount, didOfRow(row), 0)
}

func postSubject(subject string, endorsers int, on func(index.List, string, int64)) {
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
	rows := s.Counted(endorsements).Read(ofSubject, &index.ListPosition{Row: rowOf(subject, after)}, subject)
	return seq.Map(rows, func(at index.ListPosition) string { return didOfRow(at.Row) })
}

// endorsedBy yields views of the subjects that an account endorses, in order, from beyond one.
func endorsedBy(s *index.Snapshot, did, after string) iter.Seq[string] {
	rows := s.Counted(endorsements).Read(ofAccount, &index.ListPosition{Row: rowOf(after, did)}, did)
	return seq.Map(rows, func(at index.ListPosition) string { return subjectOfRow(at.Row) })
}

// mostEndorsed yields the subjects of a list, from beyond a rank.
func mostEndorsed(s *index.Snapshot, list index.List, after rank) iter.Seq[rank] {
	var from *index.ListPosition
	if after != (rank{}) {
		from = &index.ListPosition{At: -int64(after.Score), Row: after.Subject}
	}
	rows := s.Counted(subjects).Read(list, from, "")
	return seq.Map(rows, func(at index.ListPosition) rank { return rank{int(-at.At), strings.Clone(at.Row)} })
}

// endorsedAmong yields, in order, each subject that any of some distinct accounts endorses, with
// those who do, in order too. The next subject overwrites that list. All the texts are views.
func endorsedAmong(s *index.Snapshot, dids []string) iter.Seq2[string, []string] {
	return func(yield func(string, []string) bool) {
		var last string
		var endorsers []string
		for at := range s.Counted(endorsements).Read(ofAccount, nil, dids...) {
			subject := subjectOfRow(at.Row)
			if subject != last && endorsers != nil {
				if !yield(last, endorsers) {
					return
				}
				endorsers = endorsers[:0]
			}
			last, endorsers = subject, append(endorsers, didOfRow(at.Row))
		}
		if endorsers != nil {
			yield(last, endorsers)
		}
	}
}

// endorsersOfAny returns a page of the accounts that endorse any of one subject's names, as views.
func endorsersOfAny(s *index.Snapshot, names []string, after string, limit int) (page []string, more bool) {
	page = []string{}
	for _, name := range names {
		end := len(page) + limit + 1
		for did := range endorsersOf(s, name, after) {
			page = append(page, did)
			if len(page) == end {
				break
			}
		}
	}
	slices.Sort(page)
	page = slices.Compact(page)
	return page[:min(len(page), limit)], len(page) > limit
}

// A circle is some accounts, made ready to be counted among the endorsers of any number of subjects.
type circle struct {
	snapshot *index.Snapshot
	dids     []string // sorted
	rows     index.CountedRows
}

func newCircle(s *index.Snapshot, sorted []string) circle {
	return circle{s, sorted, s.Counted(endorsements).Select(ofAccount, sorted)}
}

// tally counts the accounts that endorse any of one subject's names, and those of them in the
// circle. The most endorsed name has both counts in the index, so only the others are read.
func (c circle) tally(names []string) (count, among int) {
	s := c.snapshot
	names = slices.SortedFunc(slices.Values(names), func(a, b string) int { return Count(s, b) - Count(s, a) })
	count = Count(s, names[0])
	among = c.rows.Len(ofSubject, names[0], count)
	for i := 1; i < len(names); i++ {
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

// EndorserKey is the public set of the accounts that endorse a subject.
func EndorserKey(subject string) record.PublicKey { return endorserKeys.Key(subject) }

var endorserKeys = &index.KeyKind{
	Word: "dids", Type: record.Set, Inherited: true,
	Names: func(s *index.Snapshot) iter.Seq[string] {
		return seq.Map(mostEndorsed(s, allSubjects, rank{}), func(at rank) string { return at.Subject })
	},
	Holds: func(s *index.Snapshot, subject string) iter.Seq[record.Member] {
		return seq.Map(endorsersOf(s, subject, ""), member)
	},
	Finder: func(s *index.Snapshot, subject string) index.Find {
		return func(did string) (string, bool) { return "", endorses(s, did, subject) }
	},
	Touched: func(delta *index.Delta, touch index.Touch) {
		eachEndorsement(delta, func(subject, did string) { touch(subject, did, did) })
	},
}

// endorsedKeys has the subjects that each account endorses.
var endorsedKeys = &index.KeyKind{
	Word: "by", Type: record.Set, Names: (*index.Snapshot).Accounts,
	Holds: func(s *index.Snapshot, did string) iter.Seq[record.Member] {
		return seq.Map(endorsedBy(s, did, ""), member)
	},
	Finder: func(s *index.Snapshot, did string) index.Find {
		return func(subject string) (string, bool) { return "", endorses(s, did, subject) }
	},
	Touched: func(delta *index.Delta, touch index.Touch) {
		eachEndorsement(delta, func(subject, did string) { touch(did, subject, did) })
	},
}

func member(name string) record.Member { return record.Member{Name: name} }

func eachEndorsement(delta *index.Delta, visit func(subject, did string)) {
	for _, changed := range delta.Records {
		if !changed.Is(legacy) && !changed.Is(current) {
			continue
		}
		if subject := changed.Link(record.Subject); subject != "" {
			visit(subject, changed.DID())
		}
	}
}
