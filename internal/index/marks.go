package index

import (
	"strings"

	"endorsed/internal/record"
)

func (s *stager) addMark(mark record.Mark) {
	s.add(string(mark.Name), string(mark.Name), appendNumber(s.value, mark.Value), "")
}

// number reads a row that is one number. The zero Entry has zero.
func (e Entry) number() int64 {
	if !e.Exists() {
		return 0
	}
	value := unread(e.doc.Value())
	return value.number()
}

// Mark returns a stored mark, or zero.
func (s *Snapshot) Mark(name record.MarkName) int64 {
	return s.tables[markTable].find(string(name)).number()
}

// Mark is that of the current snapshot.
func (x *Index) Mark(name record.MarkName) int64 {
	s := x.acquire()
	defer s.Release()
	return s.Mark(name)
}

// MarkNames lists the stored marks whose names have a prefix.
func (x *Index) MarkNames(prefix record.MarkName) (found []record.MarkName) {
	s := x.acquire()
	defer s.Release()
	for e := range s.tables[markTable].Held {
		if strings.HasPrefix(e.doc.Name(), string(prefix)) {
			found = append(found, record.MarkName(strings.Clone(e.doc.Name())))
		}
	}
	return found
}
