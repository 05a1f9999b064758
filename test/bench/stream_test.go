package bench

import (
	"fmt"
	"math/rand/v2"

	"github.com/tidwall/gjson"

	"endorsed/internal/testing/simnet"
)

// A stream is the start of the mix.
type stream struct {
	frames  [][]byte
	later   [][]byte // the frames that follow
	last    [][]byte // and those that follow them
	labels  []simnet.Label
	shelves []string
}

func generate(enough func(events, records int) bool) (s stream) {
	mix := simnet.NewMix(seed, actors)
	for !enough(len(s.frames), mix.Records()) {
		s.frames = append(s.frames, mix.Next())
	}
	s.labels, s.shelves = mix.Labels(), mix.Shelves()
	for range 10_000 {
		s.later = append(s.later, mix.Next())
	}
	for range 10_000 {
		s.last = append(s.last, mix.Next())
	}
	return s
}

func ofEvents(count int) stream {
	return generate(func(events, _ int) bool { return events == count })
}

// streams saves Growth and Million from making the same million twice.
var streams = map[int]stream{}

// ofRecords goes a little past count, since the daemon drops a few, such as removed links.
func ofRecords(count int) stream {
	if streams[count].frames == nil {
		streams[count] = generate(func(_, records int) bool { return records >= count+count/200 })
	}
	return streams[count]
}

func lastTime(frames [][]byte) int64 { return gjson.GetBytes(frames[len(frames)-1], "time_us").Int() }

// viewers is how many of the first accounts a web brings to the cap of a closure.
const viewers = 10

// web has every account endorse four others, and each viewer 300 more. It is no
// part of the mix, because its 23,000 awards would hide the growth of the mix's.
func web(at int64) [][]byte {
	const definitions, created = "app.certified.badge.definition", `"createdAt":"2026-01-01T00:00:00Z"`
	const definition = `{"badgeType":"endorsement","title":"Web",` + created + `}`
	author, rng := simnet.Actor(seed, 0), rand.New(rand.NewPCG(seed, 0))
	badge := fmt.Sprintf(`{"uri":"at://%s/%s/%s","cid":%q}`, author, definitions, simnet.TID(at), simnet.CID([]byte(definition)))
	frames := [][]byte{simnet.Create(at, author, definitions, simnet.TID(at), definition)}
	for n := range actors {
		awards := 4
		if n < viewers {
			awards += 300
		}
		for range awards {
			at++
			subject := fmt.Sprintf(`{"$type":"app.certified.defs#did","did":%q}`, simnet.Actor(seed, rng.IntN(actors)))
			body := fmt.Sprintf(`{"badge":%s,"subject":%s,%s}`, badge, subject, created)
			frames = append(frames, simnet.Create(at, simnet.Actor(seed, n), "app.certified.badge.award", simnet.TID(at), body))
		}
	}
	return frames
}
