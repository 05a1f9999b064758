package faults

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

const blockBytes = 4096

// sections finds the parts of a segment before its head, as package segment lays them out.
func sections(file []byte) map[string][]byte {
	number := func(at int) int { return int(binary.LittleEndian.Uint32(file[at:])) }
	footer := len(file) - 20
	docs, keys, dictionary, head := number(footer), number(footer+4), number(footer+8), number(footer+12)
	lists, bodies := number(head+8*docs), dictionary+12*keys
	if aCommit.Match(file[1 : 1+file[0]]) {
		return map[string][]byte{"the log's tail": file[:head]}
	}
	return map[string][]byte{"rows": file[:lists], "lists": file[lists:dictionary], "dictionary": file[dictionary:bodies], "bodies": file[bodies:head]}
}

// aCommit is the name of a row of the log.
var aCommit = regexp.MustCompile(`^\d+-\d+$`)

// damage flips a bit in each block's worth of one section, in every segment that holds a text.
func (r *cacheRig) damage(section, holding string, rng *rand.Rand) {
	paths, _ := r.segments()
	for _, path := range paths {
		if file := r.read(path); bytes.Contains(file, []byte(holding)) {
			for block := range slices.Chunk(sections(file)[section], blockBytes) {
				block[rng.IntN(len(block))] ^= 1 << rng.IntN(8)
			}
			r.write(path, file)
		}
	}
}

func (r *cacheRig) rebuilt(d *testkit.Daemon) {
	r.Helper()
	r.logged(d, "a file of the index is damaged")
	h := r.await(d, "a sound index", func(h status.Health) bool { return h.Ready && h.Store.State == "ok" })
	testkit.Equal(r, "reloads", h.Store.Reloads, 1)
}

func TestDamagedFilesGiveNoWrongAnswer(t *testing.T) {
	t.Parallel()
	for store, rounds := range map[string]int{"redis": len(surfaces), "embedded": 1} {
		t.Run(store, func(t *testing.T) {
			r := &cacheRig{rig: newRig(t), dir: t.TempDir()}
			args := []string{"--read-only"} // a writer's chores would meet the damage before any reader
			if store == "embedded" {
				r.env, args = []string{"ENDORSED_DATA_DIR=" + t.TempDir()}, nil
			}
			daemon := r.cachedWriter()
			r.send(1100)
			r.closeHistory()
			r.agreeLive(daemon)
			want := r.reader(daemon).answers(0)
			r.stop(daemon, 0)

			sound, rng := r.dir, rand.New(rand.NewPCG(seed, 0))
			for n, section := range []string{"bodies", "rows", "lists", "dictionary", "the log's tail"} {
				// Only the first to meet the damage can be misled by it, so each surface has its turn.
				for round := range rounds {
					t.Logf("damage in %s, and %s first", section, surfaceNames[(n+round)%len(surfaces)])
					r.dir = t.TempDir()
					r.must(os.CopyFS(r.dir, os.DirFS(sound)))
					r.damage(section, "did:", rng) // not the metadata, where /health would meet it first
					daemon = r.cached(args...)
					r.reader(daemon).gets(want, n+round)
					r.rebuilt(daemon)
					r.stop(daemon, 0)
				}
			}

			daemon = r.cached(args...)
			r.reader(daemon).gets(want, 0)
			testkit.Equal(t, "reloads on the rebuilt files", r.health(daemon).Store.Reloads, 0)
			r.stop(daemon, 0)
		})
	}
}

// A writer that took a damaged row for an absent one would store an old version over it.
func TestAWriterStoresNothingThatItPlannedFromDamage(t *testing.T) {
	t.Parallel()
	for _, section := range []string{"rows", "dictionary"} {
		t.Run(section, func(t *testing.T) {
			r := newCacheRig(t)
			daemon := r.resumes()
			// It is the only one of its collection, so no merge reads its file. The history then takes it out of a restart's rewind.
			version := func(at int64, link string) []byte {
				return simnet.Update(at, simnet.DID(1), "network.cosmik.card", "k", card(link))
			}
			old := version(r.last+1, "https://old.example")
			r.emit(version(r.last+2, onlyLink))
			r.send(300)
			r.caughtUp(daemon)
			r.stop(daemon, 0)
			r.damage(section, onlyLink, rand.New(rand.NewPCG(seed, 0)))

			r.emit(simnet.Arriving(r.last+1, old))
			daemon = r.cachedWriter()
			r.rebuilt(daemon)
			r.caughtUp(daemon)
			if row := r.redis.Get(t.Context(), "endorse:db:row:r:at://"+simnet.DID(1)+"/network.cosmik.card/k").Val(); !strings.Contains(row, onlyLink) {
				t.Errorf("the store has %s", row)
			}
		})
	}
}

func TestAWriterThatStartsOnDamageLosesNoEventAndSpoilsNoSet(t *testing.T) {
	r := newCacheRig(t)
	r.damage("rows", "did:", rand.New(rand.NewPCG(seed, 0)))
	r.send(len(r.unsent))
	daemon := r.cachedWriter()
	r.agree(daemon)
	r.rebuilt(daemon)
}

const onlyLink = "https://only-in-the-card.example"

func card(link string) string { return fmt.Sprintf(`{"type":"URL","content":{"url":%q}}`, link) }

func TestDamageIsNoGap(t *testing.T) {
	rig, people := newEndorsers(t)
	r := &cacheRig{rig: rig, dir: t.TempDir()}
	daemon := r.backfiller(people, "--cache-dir", r.dir)
	r.completes(12, daemon)
	r.stop(daemon, 0)
	r.damage("bodies", "did:", rand.New(rand.NewPCG(seed, 0)))

	hold(t, people.Relay) // so that a gap could not be repaired unseen
	daemon = r.backfiller(people, "--cache-dir", r.dir)
	r.reader(daemon).feeds("after=snapshot")
	r.rebuilt(daemon)
	r.emit(people.act(1)...) // a gap is noted before the stream is read
	testkit.Equal(t, "complete", r.caughtUp(daemon).Complete, true)
	testkit.Equal(t, "the key", r.hasKey(), true)
}

func TestAnotherStoresCacheIsNoGap(t *testing.T) {
	r, people := newEndorsers(t)
	daemon := r.backfiller(people)
	r.completes(12, daemon)
	daemon.Stop()

	// Its log is longer, as that of a store would be before it went back.
	dir, stream := t.TempDir(), simnet.StartJetstream(t)
	other := testkit.Serve(t, r.env, "--key-prefix", "other:", "--jetstream-url", stream.URL, "--cache-dir", dir).Ready()
	var last int64
	for _, frame := range r.unsent[:300] {
		stream.Append(frame)
		last = max(last, timeOf(frame))
	}
	r.await(other, "the other store's cursor", func(h status.Health) bool { return h.Cursor >= last })
	other.Stop()

	hold(t, people.Relay) // so that a gap could not be repaired unseen
	daemon = r.backfiller(people, "--cache-dir", dir)
	r.logged(daemon, "made from another store")
	r.emit(people.act(1)...) // a gap is noted before the stream is read
	testkit.Equal(t, "complete", r.caughtUp(daemon).Complete, true)
	testkit.Equal(t, "the key", r.hasKey(), true)
}

func TestDamageFoundWhileRedisIsAwayIsWaitedOut(t *testing.T) {
	r := newCacheRig(t)
	daemon := r.resumes()
	// The only record of its collection is in a file that no merge reads.
	r.emit(simnet.Create(r.last+1, simnet.DID(1), "network.cosmik.card", "k", card(onlyLink)))
	r.caughtUp(daemon)
	want := r.reader(daemon).feeds("after=snapshot")
	r.stop(daemon, 0)
	r.damage("bodies", onlyLink, rand.New(rand.NewPCG(seed, 0)))

	daemon = r.cached("--read-only")
	r.must(same("the daemon", endorsementsOf(daemon), r.endorsements()))
	testkit.Equal(t, "reloads before the file is used", r.health(daemon).Store.Reloads, 0)
	r.redis.Stop()
	refused := func(path string) {
		t.Helper()
		if err := daemon.Get(path, &struct{}{}); err == nil || !strings.HasPrefix(err.Error(), "503") {
			t.Fatalf("%s: %v", path, err)
		}
	}
	refused("/graphql?query={networkCosmikCard{edges{node{uri}}}}")
	if h := r.health(daemon); h.Ready || h.Status == "ok" {
		t.Errorf("once the damage is found, /health has %+v", h)
	}
	r.reloaded(daemon)
	r.await(daemon, "the reason", func(h status.Health) bool {
		return !h.Ready && h.Status == "degraded" && strings.Contains(h.Store.Reason, "Redis is away")
	})
	for _, path := range []string{"/ready", "/endorsements/top", "/changes?after=snapshot"} {
		refused(path)
	}
	r.redis.Start()
	testkit.Equal(t, "the snapshot", r.reader(daemon).feeds("after=snapshot"), want)
	r.rebuilt(daemon)
}

func TestAFolderDeletedUnderItsDaemonIsSavedAgain(t *testing.T) {
	r := newCacheRig(t)
	daemon := r.resumes()
	away := r.dir + ".deleted" // in one step, as the daemon may be adding a file
	r.must(os.Rename(r.dir, away))
	r.must(os.RemoveAll(away))
	r.must(r.check(daemon))
	r.finish(daemon)
	testkit.Equal(t, "reloads", r.health(daemon).Store.Reloads, 0)
	r.stop(daemon, 0)

	r.do(r.redis, "XTRIM endorse:db:log MAXLEN 1")
	r.must(r.check(r.resumes()))
}

func (r *cacheRig) hasOnlyWhatTheManifestNames() {
	r.Helper()
	entries, err := os.ReadDir(r.dir)
	r.must(err)
	for _, entry := range entries {
		if name := entry.Name(); name != "manifest" && name != "lock" && !bytes.Contains(r.read(r.manifest()), []byte(name)) {
			r.Errorf("nothing needs %s", filepath.Join(r.dir, name))
		}
	}
}

// A file that a reader never gave back would keep its name.
func TestReadersAndOtherProcessesLeaveNoFiles(t *testing.T) {
	r := newCacheRig(t)
	daemon, replica := r.resumes(), r.cached("--read-only")
	r.closeHistory()
	r.caughtUp(daemon)
	subscriber := r.subscribed(daemon)
	for round := range 2 {
		client := r.reader(daemon)
		client.answers(0)
		r.must(client.open("/changes?after=snapshot").Close())
		r.rewrite(round)
		r.agreeLive(daemon, replica)
	}
	r.must(subscriber.conn.Close())
	testkit.Equal(t, "a verb's exit code", testkit.Run(t, r.env, "block", "--cache-dir", r.dir).Code, 0)
	replica.Kill()
	r.stop(daemon, 0)
	r.hasOnlyWhatTheManifestNames()

	r.damage("bodies", "did:", rand.New(rand.NewPCG(seed, 0)))
	daemon = r.cachedWriter()
	r.reader(daemon).feeds("after=snapshot")
	r.rebuilt(daemon)
	r.stop(daemon, 0)
	r.hasOnlyWhatTheManifestNames()
}

func TestReloadsBackOff(t *testing.T) {
	r := newRig(t)
	daemon := r.midStream()
	for n, pause := range []time.Duration{0, time.Second, 2 * time.Second} {
		began := time.Now()
		r.do(r.redis, "FLUSHALL")
		r.emit(endorsement(r.last + 1))
		h := r.await(daemon, "a reload", func(h status.Health) bool { return h.Store.Reloads > int64(n) })
		if pausing := time.Since(began) < pause; pausing && (h.Status == "ok" || h.Store.Reason == "") {
			t.Errorf("while nothing is stored or followed, /health has %+v", h)
		}
		r.caughtUp(daemon)
		if took := time.Since(began); took < pause { // a slow machine only makes this easier to meet
			t.Errorf("reload %d came within %s", n+1, took)
		}
		logged := regexp.MustCompile(`loading the index again.* in=(\S+)`).FindAllStringSubmatch(daemon.Log(), -1)
		testkit.Equal(t, "the pause", logged[n][1], pause.String())
	}
	r.finish(daemon)
}
