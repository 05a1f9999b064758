package store

import (
	"context"
	"errors"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"endorsed/internal/record"
)

const (
	// auditChunk sets are checked by one command. Their weights, of auditBits
	// each, add up exactly in a float64.
	auditChunk = 2048
	auditBits  = 40
	// notASet stands for the content of a set's key that holds something else.
	notASet = "(a value that is not a set)"
)

// Sets is what the public sets must hold.
type Sets interface {
	// Subjects yields those that have members.
	Subjects(yield func(string) bool)
	Count(subject string) int
	Members(subject string) []string
}

type listedSets map[string][]string

func (l listedSets) Subjects(yield func(string) bool) { maps.Keys(l)(yield) }
func (l listedSets) Count(subject string) int         { return len(l[subject]) }
func (l listedSets) Members(subject string) []string  { return l[subject] }

// AuditSets is AuditEach for a map of each subject to its members.
func (s *Store) AuditSets(ctx context.Context, want map[string][]string) ([]record.SetDrift, error) {
	return s.AuditEach(ctx, listedSets(want))
}

// AuditEach compares the public sets with want, of which it holds only a part at a
// time. A file store has no public sets, so it never differs.
func (s *Store) AuditEach(ctx context.Context, want Sets) ([]record.SetDrift, error) {
	if s.redis == nil {
		return nil, nil
	}
	var unwanted []string
	err := s.redis.scanKeys(ctx, s.redis.keys.sets, func(found []string) error {
		unwanted = append(unwanted, slices.DeleteFunc(found, func(subject string) bool { return want.Count(subject) > 0 })...)
		return nil
	})
	if err != nil {
		return nil, err
	}
	var drifts []record.SetDrift
	for chunk := range chunks(want, unwanted) {
		found, err := s.redis.audit(ctx, slices.Sorted(maps.Keys(chunk)), chunk)
		if err != nil {
			return nil, err
		}
		drifts = append(drifts, found...)
	}
	slices.SortFunc(drifts, func(a, b record.SetDrift) int { return strings.Compare(a.Subject, b.Subject) })
	return slices.CompactFunc(drifts, func(a, b record.SetDrift) bool { return a.Subject == b.Subject }), nil
}

// Recheck returns those of an audit's drifts that are still just the same.
func (s *Store) Recheck(ctx context.Context, want Sets, drifts []record.SetDrift) (lasting []record.SetDrift, err error) {
	for _, old := range drifts {
		drift, err := s.redis.drift(ctx, primary, old.Subject, want.Members(old.Subject))
		if err != nil {
			return nil, err
		}
		if drift != nil && slices.Equal(drift.Missing, old.Missing) && slices.Equal(drift.Extra, old.Extra) {
			lasting = append(lasting, old)
		}
	}
	return lasting, nil
}

// chunks yields the members of want's subjects and of some others, as many as one command checks.
func chunks(want Sets, others []string) iter.Seq[listedSets] {
	return func(yield func(listedSets) bool) {
		chunk, bytes := listedSets{}, 0
		for _, subjects := range []iter.Seq[string]{want.Subjects, slices.Values(others)} {
			for subject := range subjects {
				chunk[subject] = want.Members(subject)
				bytes += len(subject) + totalBytes(chunk[subject])
				if len(chunk) < auditChunk && bytes < pageBytes {
					continue
				}
				if !yield(chunk) {
					return
				}
				chunk, bytes = listedSets{}, 0
			}
		}
		if len(chunk) > 0 {
			yield(chunk)
		}
	}
}

// audit halves subjects until it has the ones that differ. Where the server takes no ZUNION
// of plain sets, or a key holds something else, it reads each set.
func (r *redisBackend) audit(ctx context.Context, subjects []string, want listedSets) ([]record.SetDrift, error) {
	if len(subjects) == 1 {
		return r.drifts(ctx, subjects, want)
	}
	same, err := r.sameChecksums(ctx, subjects, want)
	_, refused := errors.AsType[redis.Error](err)
	switch {
	case errors.Is(err, ErrTooLarge):
	case refused:
		return r.drifts(ctx, subjects, want)
	case same || err != nil:
		return nil, err
	}
	left, err := r.audit(ctx, subjects[:len(subjects)/2], want)
	if err != nil {
		return nil, err
	}
	right, err := r.audit(ctx, subjects[len(subjects)/2:], want)
	return append(left, right...), err
}

// sameChecksums checks many sets for the price of one command. ZUNION reads a
// set as scores of 1, so with a random weight for each set, a member's total
// score is a checksum of the sets that it is in.
func (r *redisBackend) sameChecksums(ctx context.Context, subjects []string, want listedSets) (bool, error) {
	union := redis.ZStore{Keys: prefixed(r.keys.sets, subjects)}
	expected := map[string]float64{}
	for _, subject := range subjects {
		weight := float64(1 + rand.Int64N(1<<auditBits))
		union.Weights = append(union.Weights, weight)
		for _, member := range want[subject] {
			expected[member] += weight
		}
	}
	scores, err := r.client.ZUnionWithScores(ctx, union).Result()
	same := len(scores) == len(expected) && !slices.ContainsFunc(scores, func(z redis.Z) bool {
		member, _ := z.Member.(string)
		return z.Score != expected[member]
	})
	return same, explain(err)
}

// drifts costs a command for each set. Only the primary's word makes a difference of one.
func (r *redisBackend) drifts(ctx context.Context, subjects []string, want listedSets) (drifts []record.SetDrift, err error) {
	for _, subject := range subjects {
		drift, err := r.drift(ctx, anyReplica, subject, want[subject])
		if drift != nil {
			drift, err = r.drift(ctx, primary, subject, want[subject])
		}
		if err != nil {
			return nil, err
		}
		if drift != nil {
			drifts = append(drifts, *drift)
		}
	}
	return drifts, nil
}

func (r *redisBackend) drift(ctx context.Context, from source, subject string, want []string) (*record.SetDrift, error) {
	var have []string
	err := r.iterate(ctx, from, "sscan", []string{r.keys.sets + subject}, "*", func(members []string) error {
		have = append(have, members...)
		return nil
	})
	if redis.HasErrorPrefix(err, "WRONGTYPE") {
		have, err = []string{notASet}, nil
	}
	drift := record.SetDrift{Subject: subject, Missing: without(want, have), Extra: slices.Compact(without(have, want))}
	if err != nil || len(drift.Missing)+len(drift.Extra) == 0 {
		return nil, err
	}
	return &drift, nil
}

func without(all, unwanted []string) []string {
	unwanted = slices.Sorted(slices.Values(unwanted))
	return slices.DeleteFunc(slices.Sorted(slices.Values(all)), func(member string) bool {
		_, found := slices.BinarySearch(unwanted, member)
		return found
	})
}

// CountEndorsers reads the size of a subject's public set, as at.fund does.
func (s *Store) CountEndorsers(ctx context.Context, subject string) (int, error) {
	if s.redis == nil {
		return 0, errors.New("the embedded store has no public sets")
	}
	count, err := s.redis.client.SCard(ctx, s.redis.keys.sets+subject).Result()
	return int(count), explain(err)
}
