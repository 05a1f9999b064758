package store

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"

	"endorsed/internal/record"
)

const (
	// auditChunk sets are checked by one command. Their weights, of auditBits
	// each, add up exactly in a float64.
	auditChunk = 2048
	auditBits  = 40
)

// Sets is what the public sets must hold.
type Sets interface {
	// Subjects yields those that have members.
	Subjects(yield func(string) bool)
	Count(subject string) int
	Members(subject string) []string
}

type listedSets map[string][]string

// AuditSets compares the public sets with want, of which it holds only a part at a
// time. A file store has no public sets, so it never differs.
func (s *Store) AuditSets(ctx context.Context, want Sets) ([]record.SetDrift, error) {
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
		drift, err := s.redis.drift(ctx, old.Subject, want.Members(old.Subject))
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

// CountEndorsers reads the size of a subject's public set, as at.fund does.
func (s *Store) CountEndorsers(ctx context.Context, subject string) (int, error) {
	if s.redis == nil {
		return 0, errors.New("the embedded store has no public sets")
	}
	count, err := s.redis.client.SCard(ctx, s.redis.keys.sets+subject).Result()
	return int(count), explain(err)
}
