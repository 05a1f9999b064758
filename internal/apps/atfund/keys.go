package atfund

import (
	"iter"

	"endorsed/internal/index"
	"endorsed/internal/record"
)

// EndorserKey is the public set of the accounts that endorse a subject.
func EndorserKey(subject string) record.PublicKey { return endorserKeys.Key(subject) }

var endorserKeys = &index.KeyKind{
	Word: "dids", Type: record.Set, Inherited: true, Names: everySubject,
	Holds: func(s *index.Snapshot, subject string) iter.Seq[record.Member] {
		return members(endorsersOf(s, subject, ""))
	},
	Finder: func(s *index.Snapshot, subject string) index.Find {
		return func(did string) (string, bool) { return "", endorses(s, did, subject) }
	},
	Touched: func(c *index.Delta, touch index.Touch) {
		for subject, did := range changedEndorsements(c) {
			touch(subject, did, did)
		}
	},
}

// endorsedKeys has the subjects that each account endorses.
var endorsedKeys = &index.KeyKind{
	Word: "by", Type: record.Set, Names: (*index.Snapshot).Accounts,
	Holds: func(s *index.Snapshot, did string) iter.Seq[record.Member] { return members(endorsedBy(s, did, "")) },
	Finder: func(s *index.Snapshot, did string) index.Find {
		return func(subject string) (string, bool) { return "", endorses(s, did, subject) }
	},
	Touched: func(c *index.Delta, touch index.Touch) {
		for subject, did := range changedEndorsements(c) {
			touch(did, subject, did)
		}
	},
}

func changedEndorsements(c *index.Delta) iter.Seq2[string, string] {
	return func(yield func(subject, did string) bool) {
		for _, changed := range c.Records {
			if !changed.Is(legacy) && !changed.Is(current) {
				continue
			}
			if subject := changed.Link(record.Subject); subject != "" && !yield(subject, changed.DID()) {
				return
			}
		}
	}
}

func everySubject(s *index.Snapshot) iter.Seq[string] {
	return func(yield func(string) bool) {
		for endorsed := range mostEndorsed(s, allSubjects, rank{}) {
			if !yield(endorsed.Subject) {
				return
			}
		}
	}
}

func members(names iter.Seq[string]) iter.Seq[record.Member] {
	return func(yield func(record.Member) bool) {
		for name := range names {
			if !yield(record.Member{Name: name}) {
				return
			}
		}
	}
}
