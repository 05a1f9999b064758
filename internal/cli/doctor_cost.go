package cli

import (
	"context"
	"fmt"
	"time"

	"endorsed/internal/record"
	"endorsed/internal/web/status"
	"endorsed/store"
)

// examineCost compares the month so far, and the store's size, with the free tier.
func examineCost(ctx context.Context, opened *store.Store, now time.Time) []finding {
	commands, traffic := record.Spent(now), record.Traffic(now)
	used, err := opened.Metadata(ctx, commands, traffic)
	if err != nil {
		return []finding{judge("cost", err, "", "allow this user to read the keys under --key-prefix")}
	}
	count := func(n int64) string { return fmt.Sprint(n) }
	return []finding{
		forecast("commands", used[commands].Value, status.FreeTier.Commands, now, count,
			"index fewer --apps, backfill less often, or move to a paid plan"),
		forecast("traffic", used[traffic].Value, status.FreeTier.Traffic, now, megabytes,
			"give the daemon a --cache-dir, run backfill and verify with --url, or move to a paid plan"),
		examineSize(ctx, opened),
	}
}

// forecast carries the month's rate on to its end.
func forecast(check string, used, free int64, now time.Time, show func(int64) string, mend string) finding {
	const leastElapsed = 0.1 // or one start on the first morning would look like a flood
	year, month, _ := now.UTC().Date()
	first := time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
	elapsed := max(float64(now.Sub(first))/float64(first.AddDate(0, 1, 0).Sub(first)), leastElapsed)
	expected := int64(float64(used) / elapsed)
	detail := fmt.Sprintf("%s so far this month, and about %s by its end; the free tier has %s", show(used), show(expected), show(free))
	return warnIf(expected > free, check, detail, mend)
}

func examineSize(ctx context.Context, opened *store.Store) finding {
	size, err := opened.Size(ctx)
	if err != nil {
		return judge("size", nil, "Redis does not say", "")
	}
	detail := fmt.Sprintf("%s; the free tier holds %s", megabytes(size), megabytes(status.FreeTier.Size))
	return warnIf(size > status.FreeTier.Size*8/10, "size", detail, "index fewer --apps, block the largest spammers, or move to a paid plan")
}

func warnIf(warn bool, check, detail, mend string) finding {
	if !warn {
		mend = ""
	}
	return finding{Check: check, OK: true, Warning: warn, Detail: detail, Mend: mend}
}
