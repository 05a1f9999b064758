package faults

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/tidwall/gjson"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
)

// A crowd is accounts on a PDS, who endorse and withdraw at random.
type crowd struct {
	*pdsnet.Net
	pds      *pdsnet.Server
	accounts []*pdsnet.Account
	rng      *rand.Rand
}

func newCrowd(t *testing.T) *crowd {
	c := &crowd{Net: pdsnet.New(t), rng: rand.New(rand.NewPCG(seed, 0))}
	c.pds = c.NewPDS()
	for n := range 12 {
		c.accounts = append(c.accounts, c.NewAccount(c.pds, fmt.Sprintf("person%d.test", n)))
	}
	return c
}

// act changes the repos, and returns the frames that say so.
func (c *crowd) act(count int) (frames [][]byte) {
	const collection = "fund.at.endorse"
	for range count {
		account, key := c.accounts[c.rng.IntN(len(c.accounts))], syntax.RecordKey(fmt.Sprint("k", c.rng.IntN(40)))
		if c.rng.IntN(4) == 0 {
			at := account.Delete(collection, key).Rev.Time().UnixMicro()
			frames = append(frames, simnet.Delete(at, string(account.DID), collection, string(key)))
			continue
		}
		put := account.Put(collection, key, endorsing(fmt.Sprintf("site%d.example", c.rng.IntN(50))))
		frames = append(frames, simnet.Create(put.Rev.Time().UnixMicro(), string(account.DID), collection, string(key), put.Body))
	}
	return frames
}

var heldCommit = regexp.MustCompile(`flags=b .* cmd=eval`)

func TestTwoDaemonsAndACronRunAtOnce(t *testing.T) {
	r, people := newRig(t), newCrowd(t)
	r.model.Apply(people.act(300)...) // only a backfill can find these
	first, second := r.writer(), r.writer()
	r.until("two connections", func() bool { return r.stream.Connections() == 2 })

	// Both daemons commit one event against one head, so one of them is refused.
	r.do(r.redis, "CLIENT PAUSE 120000 WRITE")
	r.emit(people.act(1)...)
	r.until("both daemons to commit at once", func() bool {
		return len(heldCommit.FindAllString(r.redis.ClientList(t.Context()).Val(), -1)) == 2
	})
	r.do(r.redis, "CLIENT UNPAUSE")

	// Each request of the cron run is overtaken by more of the stream.
	asked, overtaken := make(chan struct{}), 0
	people.pds.Intercept(func(_ http.ResponseWriter, request *http.Request) bool {
		select {
		case asked <- struct{}{}:
		case <-request.Context().Done():
		}
		return false
	})
	var output strings.Builder
	cron := testkit.Command(t.Context(), t, r.env, append([]string{"backfill", "--discover", "--json"}, people.Flags()...)...)
	cron.Stdout, cron.Stderr = &output, t.Output()
	ended := make(chan error, 1)
	go func() { ended <- cron.Run() }()
	for running := true; running; {
		select {
		case <-asked:
			r.emit(people.act(5)...)
			overtaken++
		case err := <-ended:
			if err != nil {
				t.Fatalf("%v: %s", err, &output)
			}
			running = false
		}
	}
	if overtaken == 0 || gjson.Get(output.String(), "added").Int() == 0 {
		t.Errorf("the cron run made %d requests, and reports %s", overtaken, &output)
	}
	r.emit(people.act(100)...)
	r.agree(first, second)
}

func TestABackfillRefillsAFlushedRedis(t *testing.T) {
	r, people := newRig(t), newCrowd(t)
	r.emit(people.act(2000)...)
	earlier := r.writer()
	r.caughtUp(earlier)
	earlier.Stop()

	// The stream will never replay those, and the log of the refill is far shorter
	// than the one at whose end the replica waits.
	r.stream = simnet.StartJetstream(t)
	daemon, replica := r.writer(append(people.Flags(), "--auto-backfill")...), r.replica()
	r.until("a connection", func() bool { return r.stream.Connections() == 1 })
	r.do(r.redis, "FLUSHALL")
	r.emit(people.act(1)...)
	r.reloaded(daemon)
	r.reloaded(replica)
	r.agree(daemon, replica)
}
