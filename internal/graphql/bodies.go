package graphql

import (
	"errors"
	"sync"

	"endorsed/internal/base/jsontree"
	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
)

const (
	// pieceBytes is how much of the bodies is read, and held, at a time.
	pieceBytes = 2 << 20
	// maxRead bounds the traffic that a query is billed for. A hundred of the largest records fit.
	maxRead = 128 << 20
)

var scanners = sync.Pool{New: func() any { return new(jsontree.Scanner) }}

// loadNested returns the JSON of each place in the first piece.
func (s *Server) loadNested(c *engine.Call, keys []any) ([]string, error) {
	first := nextPiece(keys)
	total := first.size
	for rest := keys[first.count:]; len(rest) > 0 && total <= maxRead; {
		later := nextPiece(rest)
		total += later.size
		rest = rest[later.count:]
	}
	if total > maxRead {
		return nil, engine.Errorf(engine.TooComplex, "the nested values are in more than %d MiB of records; ask for fewer records", maxRead>>20)
	}
	bodies, err := s.loadBodies(c, first.bodies, first.size)
	if err != nil {
		return nil, err
	}
	scanner := scanners.Get().(*jsontree.Scanner)
	defer scanners.Put(scanner)
	values, finder := make([]string, first.count), newFinder()
	for i, text := range bodies {
		body, _ := scanner.Scan(text)
		finder.open(body)
		for _, key := range first.keys[i] {
			values[key] = finder.json(keys[key].(*place))
		}
	}
	return values, nil
}

// A piece is the distinct bodies of the first count keys, each with the numbers of its keys.
type piece struct {
	bodies      []index.Body
	keys        [][]int
	count, size int
}

func nextPiece(keys []any) (p piece) {
	expected := min(len(keys), defaultPage)
	p.bodies, p.keys = make([]index.Body, 0, expected), make([][]int, 0, expected)
	numbers := make(map[index.BodyID]int, expected)
	for ; p.count < len(keys); p.count++ {
		body := keys[p.count].(*place).body
		number, seen := numbers[body.ID()]
		if !seen {
			if p.count > 0 && p.size+body.Size() > pieceBytes {
				break
			}
			number = len(p.bodies)
			numbers[body.ID()] = number
			p.bodies, p.keys = append(p.bodies, body), append(p.keys, nil)
			p.size += body.Size()
		}
		p.keys[number] = append(p.keys[number], p.count)
	}
	return p
}

func (s *Server) loadBodies(c *engine.Call, wanted []index.Body, size int) ([]string, error) {
	held := c.Hold(2 * size) // as stored, and cleaned
	if !held {
		return nil, errors.New("no room for the bodies")
	}
	bodies, err := s.config.Bodies(c.Context, wanted)
	if errors.Is(err, index.ErrStale) {
		stale := engine.Errorf(storeUnavailable, "records kept changing while they were read; try again")
		stale.Retry = true
		return nil, stale
	}
	if err != nil {
		return nil, Outage(c.Context, err)
	}
	return bodies, nil
}
