package store

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/redis/go-redis/v9"

	"endorsed/internal/record"
)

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

// firstPagesScript gives the first page of each set, which is all of most.
const firstPagesScript = `local pages = {}
for i, key in ipairs(KEYS) do pages[i] = redis.pcall('SSCAN', key, 0, 'COUNT', ARGV[1]) end
return pages`

// drifts costs a command for each set, and two more for one that differs or is large.
func (r *redisBackend) drifts(ctx context.Context, subjects []string, want listedSets) (drifts []record.SetDrift, err error) {
	batches := pager{count: stepValues, most: stepValues}
	for len(subjects) > 0 {
		var pages []any
		err := batches.fetch(len(subjects), func(count int) (_ int, err error) {
			pages, err = r.firstPages(ctx, subjects[:count])
			return 0, err
		})
		if err != nil {
			return nil, err
		}
		for i, page := range pages {
			if holdsJust(page, want[subjects[i]]) {
				continue
			}
			drift, err := r.drift(ctx, subjects[i], want[subjects[i]])
			if err != nil {
				return nil, err
			}
			if drift != nil {
				drifts = append(drifts, *drift)
			}
		}
		subjects = subjects[len(pages):]
	}
	return drifts, nil
}

// firstPages returns SSCAN's reply for each subject, or nil for each if they must be read one by one.
func (r *redisBackend) firstPages(ctx context.Context, subjects []string) ([]any, error) {
	if len(subjects) == 1 {
		return []any{nil}, nil // drift reads one for the same price, whatever its size
	}
	pages, err := r.client.Eval(ctx, firstPagesScript, prefixed(r.keys.sets, subjects), namesPage).Slice()
	if refusesScripts(err) {
		return make([]any, len(subjects)), nil
	}
	r.meter.commands.Add(int64(len(pages)))
	return pages, explain(err)
}

// holdsJust reports whether a page is a whole set, with these members.
func holdsJust(page any, members []string) bool {
	cursor, have, ok := scanned(page)
	return ok && cursor == "0" && len(have) == len(members) && len(without(members, have)) == 0
}

func (r *redisBackend) drift(ctx context.Context, subject string, want []string) (*record.SetDrift, error) {
	var have []string
	err := r.iterate(ctx, "sscan", []string{r.keys.sets + subject}, "*", func(members []string) error {
		have = append(have, members...)
		return nil
	})
	if errors.Is(err, ErrNotASet) {
		have, err = []string{record.NotASet}, nil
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
