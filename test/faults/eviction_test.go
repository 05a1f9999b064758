package faults

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"endorsed/internal/testing/testkit"
)

func (r *rig) drop(people *crowd, collection, key string) {
	for _, account := range people.accounts[:4] {
		r.do(r.redis, "DEL endorse:db:row:r:at://"+string(account.DID)+"/"+collection+"/"+key)
	}
}

func TestEvictedProfilesComeBack(t *testing.T) {
	const profile = "app.bsky.actor.profile"
	r, people := newEndorsers(t)
	r.set("BSKY_PROFILE_BACKFILL_ENABLED", "true")
	for _, account := range people.accounts {
		account.Put(profile, "self", `{"displayName":"Example"}`)
	}
	all := func() bool { return len(r.redis.Keys(t.Context(), "endorse:db:row:r:*/"+profile+"/*").Val()) == 12 }
	daemon := r.backfiller(people)
	r.until("the profiles", all)
	daemon.Stop()
	r.drop(people, profile, "self")
	r.logged(r.backfiller(people), "lost rows")
	r.until("the profiles, again", all)
}

func TestALossNeverCostsTheBackup(t *testing.T) {
	r, people := newEndorsers(t)
	daemon, path := r.backfiller(people), filepath.Join(t.TempDir(), "backup.jsonl")
	r.completes(12, daemon)
	daemon.Stop()
	export := func(code int, says string) string {
		t.Helper()
		if got := testkit.Run(t, r.env, "export", path); got.Code != code || !strings.Contains(got.Stderr, says) {
			t.Errorf("exited %d with %q, want %d with %q", got.Code, got.Stderr, code, says)
		}
		written, err := os.ReadFile(path)
		r.must(err)
		return string(written)
	}
	backup := export(0, "exported")
	r.drop(people, "fund.at.endorse", "k")
	testkit.Equal(t, "the backup", export(3, "lacks 4 rows"), backup)

	daemon = r.backfiller(people)
	r.logged(daemon, "lost rows")
	r.completes(12, daemon)
	testkit.Equal(t, "the backup after the repair", export(2, "has lost rows since"), backup)
	testkit.Equal(t, "the import", testkit.Run(t, r.env, "import", path).Code, 0)
	r.must(os.Remove(path))
	export(0, "exported")
	export(0, "exported")
}

func TestADamagedRowDoesNotStopAnExport(t *testing.T) {
	r, people := newEndorsers(t)
	daemon := r.backfiller(people)
	r.completes(12, daemon)
	daemon.Stop()
	r.do(r.redis, "SET endorse:db:row:r:at://"+string(people.accounts[0].DID)+"/fund.at.endorse/k damaged")
	got := testkit.Run(t, r.env, "export")
	testkit.Equal(t, "the exit code and the records", []int{got.Code, strings.Count(got.Stdout, `{"record"`)}, []int{0, 11})
}
