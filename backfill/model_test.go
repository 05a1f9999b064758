package backfill_test

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/google/go-cmp/cmp"

	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/simnet/pdsnet"
	"endorsed/internal/testing/testkit"
)

var seeds = flag.Uint64("seeds", 6, "how many odd networks to try")

// An oddNetwork does at random all that the reference PDS does not, and tells the stream of it.
type oddNetwork struct {
	*rig
	rng      *rand.Rand
	accounts []*pdsnet.Account
	statuses map[*pdsnet.Account][2]string // the relay's and the PDS's
	lossy    bool
	sent     [][]byte
}

func newOddNetwork(t *testing.T, seed uint64) *oddNetwork {
	n := &oddNetwork{rig: newRig(t), rng: rand.New(rand.NewPCG(seed, 14)), statuses: map[*pdsnet.Account][2]string{}}
	n.config.SlingshotURL, n.lagging = "", time.Nanosecond // no PDS here lags, and its revs go back within moments
	n.restart()
	for i := range 4 {
		n.accounts = append(n.accounts, n.author(n.pds, fmt.Sprint("a", i), "kept.example"))
	}
	n.run(discover, report{Changed: 4, Added: 4})
	return n
}

func pick[T any](rng *rand.Rand, options ...T) T { return options[rng.IntN(len(options))] }

func (n *oddNetwork) send(frame []byte) {
	n.sent = append(n.sent, frame)
	if !n.lossy || n.rng.IntN(3) > 0 {
		n.node.Feed(frame)
	}
}

func (n *oddNetwork) write(a *pdsnet.Account) {
	rkey := syntax.RecordKey(fmt.Sprint("k", n.rng.IntN(3)))
	if n.rng.IntN(3) == 0 {
		n.send(a.Delete(endorsements, rkey).Frame(n.tick()))
	} else {
		n.send(endorse(a, rkey, fmt.Sprint(n.rng.IntN(5), ".example")).Frame(n.tick()))
	}
}

func (n *oddNetwork) setStatus(a *pdsnet.Account, party int, status string) {
	both := n.statuses[a]
	both[party] = status
	n.statuses[a] = both
	a.SetRelayStatus(both[0])
	a.SetStatus(both[1])
	if both[0] != "" {
		both[1] = both[0]
	}
	n.send(simnet.Account(n.tick(), string(a.DID), both[1]))
}

func (n *oddNetwork) step() {
	a := pick(n.rng, n.accounts...)
	// A counter restarts somewhere new, since one that comes back to the same number is known only by a resync.
	offset := time.Duration(n.rng.IntN(1e6)) * time.Microsecond
	switch roll := n.rng.IntN(100); {
	case roll < 50:
		n.write(a)
	case roll < 60:
		a.InOneCommit(func() {
			for range 4 {
				n.write(a)
			}
		})
	case roll < 72:
		a.CountRevsFrom(pick(n.rng, time.Time{}, counter.Add(offset), nextYear.Add(offset), time.Now().Add(-time.Hour)))
	case roll < 77:
		a.MoveTo(n.NewPDS())
		n.send(simnet.Identity(n.tick(), string(a.DID)))
	case roll < 82:
		n.setStatus(a, 0, pick(n.rng, "", "", "takendown"))
	case roll < 89:
		n.setStatus(a, 1, pick(n.rng, "", "", "", "deactivated", "deleted"))
	case roll < 93:
		a.SetTombstoned(n.rng.IntN(3) == 0)
		n.send(simnet.Identity(n.tick(), string(a.DID)))
	case roll < 96:
		handle := fmt.Sprint("a", n.rng.IntN(4), ".test")
		if !n.lossy {
			n.settle() // a handle that changes hands during its holder's own resync waits for a backfill
		}
		a.SetHandle(handle)
		n.send(bytes.Replace(simnet.Identity(n.tick(), string(a.DID)), []byte(`"seq"`), fmt.Appendf(nil, `"handle":%q,"seq"`, handle), 1))
	default:
		n.node.Feed(n.sent[n.rng.IntN(len(n.sent)+1):]...)
	}
}

// wrong compares what the index shows with the network's truth.
func (n *oddNetwork) wrong() string {
	visible := map[string]string{}
	for _, actor := range n.node.Actors() {
		if !actor.Visible() {
			continue
		}
		if actor.Handle != "" {
			visible[string(actor.Handle)] += string(actor.DID)
		}
		for ref, row := range n.node.Versions(actor.DID) {
			if row.CID != "" {
				visible[ref.URI] = string(row.CID)
			}
		}
	}
	return cmp.Diff(n.Truth(), visible)
}

// settle waits until the queue has no work left, and the index shows the truth.
func (n *oddNetwork) settle() {
	n.t.Helper()
	testkit.Eventually(n.t, func() error {
		queued := n.node.Snapshot().CountQueued(itsRepo.With(itsIdentity)) - n.node.Coverage().Unavailable
		if wrong := n.wrong(); wrong != "" || queued > 0 {
			return fmt.Errorf("(-want +got):\n%s%+v\n%+v", wrong, n.runner.Status(), n.node.Actors())
		}
		return nil
	})
}

func TestVerifySeesAndABackfillRepairsWhateverTheNetworkDoes(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			n := newOddNetwork(t, seed)
			n.lossy = true
			for round := range 3 {
				for range 25 {
					n.step()
				}
				n.restart() // as a run from cron, which has nothing cached
				wrong := n.wrong()
				found, err := n.runner.Run(t.Context(), verify)
				if err != nil || found.Failed != 0 || wrong != "" && found.DifferenceCount == 0 {
					t.Fatalf("round %d: verify gave %+v, %v over:\n%s", round, found, err, wrong)
				}
				_, err = n.runner.Run(t.Context(), known)
				testkit.Must(t, err)
				if wrong := n.wrong(); wrong != "" {
					t.Fatalf("round %d, after a backfill (-want +got):\n%s", round, wrong)
				}
				found, err = n.runner.Run(t.Context(), verify)
				if err != nil || found.Failed+found.DifferenceCount != 0 {
					t.Fatalf("round %d: after a backfill, verify gave %+v, %v", round, found, err)
				}
			}
		})
	}
}

func TestAWholeStreamAndTheQueueEndAtTheTruth(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			n := newOddNetwork(t, seed)
			n.serveQueue(repos)
			n.awaitDiscovery()
			for range 3 {
				for range 30 {
					n.step()
				}
				n.settle()
			}
		})
	}
}
