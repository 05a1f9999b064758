package certified

import (
	"iter"

	"endorsed/internal/index"
)

// likesOf yields one like for each account that likes one of some records. The app
// shows their count as a number of accounts, and nothing stops one from liking twice.
func likesOf(s *index.Snapshot, uris []string) iter.Seq[index.Entry] {
	return func(yield func(index.Entry) bool) {
		for _, uri := range uris {
			for _, first := range firstByAuthor(s.Table(like).Linking(subjectURI, uri)) {
				if !yield(first) {
					return
				}
			}
		}
	}
}

// firstByAuthor goes by key, which is a time that does not depend on what came here first.
func firstByAuthor(entries iter.Seq[index.Entry]) map[string]index.Entry {
	first := map[string]index.Entry{}
	for e := range entries {
		did := e.DID()
		if held := first[did]; !held.Exists() || index.ByURI(e, held) < 0 {
			first[did] = e
		}
	}
	return first
}
