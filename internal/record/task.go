package record

// A RepoState says how far the index's copy of a repo can be trusted. Each calls for more
// than the one before. The numbers are part of the stored format.
type RepoState uint8

// The states of a repo.
const (
	Current       RepoState = iota
	Unchecked               // a check of it has failed, but nothing is known to be missing
	Unread                  // it is to be listed, unless it has not changed since the last time
	UnreadSingles           // so are the records of the Single collections, which were off for a time
	Desynced                // its revs say nothing, so it is to be read in full
)

// Work is what a visit to an account is to do.
type Work struct {
	Repo RepoState `json:"repo,omitzero"`
	// Identity resolves the DID afresh, past every cache.
	Identity bool `json:"identity,omitzero"`
	// Profile fetches the records of the Single collections.
	Profile bool `json:"profile,omitzero"`
}

// FirstWork is that of an account that is new to the index, and of every account after a gap.
var FirstWork = Work{Repo: Unread, Profile: true}

// With returns all that either asks for.
func (w Work) With(more Work) Work {
	return Work{max(w.Repo, more.Repo), w.Identity || more.Identity, w.Profile || more.Profile}
}

// Within returns what both ask for.
func (w Work) Within(most Work) Work {
	return Work{min(w.Repo, most.Repo), w.Identity && most.Identity, w.Profile && most.Profile}
}

// A Task is an account's place in the queue of repos.
type Task struct {
	Work
	// Due is the time before which the work should wait. Each new cause changes it, so
	// that a visit which began earlier cannot settle it.
	Due int64 `json:"due,omitzero"`
	// Tried says that a visit has failed since that cause.
	Tried bool `json:"tried,omitzero"`
	// FailingSince is the first of the failures in a row. The times of the retries follow from it.
	FailingSince int64 `json:"failingSince,omitzero"`
	// Excused says that none of them was the repo's own. Its day begins with the first that is.
	Excused bool `json:"excused,omitzero"`
	// DesyncedAt is when the stream last gave a reason for Doubted.
	DesyncedAt int64 `json:"doubtedAt,omitzero"`
	// Unavailable marks a repo that has failed for a day, or whose DID is gone. Nothing waits for it.
	Unavailable bool `json:"unavailable,omitzero"`
}

// Pending returns the part of an account's work that can be done. A profile waits for an active account.
func (a *Actor) Pending() Work {
	if a.Blocked {
		return Work{}
	}
	return a.Task.Within(Work{Repo: Desynced, Identity: true, Profile: a.Status == Active})
}
