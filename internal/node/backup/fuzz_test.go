package backup_test

import (
	"context"
	"strings"
	"testing"

	"endorsed/internal/node"
	"endorsed/internal/node/backup"
	"endorsed/internal/record"
	"endorsed/internal/testing/testkit"
)

// collected is a sink that stores nothing, so that a refused file costs little.
type collected []record.Change

func (c *collected) Submit(_ context.Context, changes ...record.Change) error {
	*c = append(*c, changes...)
	return nil
}

func (c *collected) Commit(ctx context.Context, changes ...record.Change) error {
	return c.Submit(ctx, changes...)
}

// Whatever an import takes must be stored so that it can be read, exported and imported again.
func FuzzImport(f *testing.F) {
	for _, row := range []string{
		`{"actor":{"did":"did:web:a.example","handle":"a.example","status":"deleted","statusStamp":{"at":1,"seq":1,"arrived":1},"owed":255,"since":1}}`,
		`{"actor":{"did":"did:web:a.example","hiddenBy":"plc","sync":{"digest":1},"rewind":{"left":"3mbd3542k2222"},"shed":[1],"since":1}}`,
		`{"record":{"uri":"at://did:web:a.example/fund.at.graph.endorse/k","rev":"3mbd3542k2222","cid":"bafyreiaaaa","indexedAt":1,"body":"{\"subject\":\"a.example\"}"}}`,
		`{"record":{"uri":"at://did:web:a.example/org.example.other/k","rev":"jzzzzzzzzzzzz","indexedAt":-1,"body":"x"}}`,
		`{"label":{"src":"did:web:l.example","uri":"did:web:a.example","val":"v","cts":"x","at":1,"exp":2}}`,
		`{"label":{"src":"did:web:l.example","uri":"a b","val":""}}`,
		`{"mark":{"name":"cursor","value":-7}}`,
		`{"mark":{"name":"seen did:web:a.example","value":7}}`,
	} {
		f.Add(`{"endorsedExport":1}` + "\n" + row + "\n" + `{"rows":1}`)
	}
	f.Fuzz(func(t *testing.T, file string) {
		var given collected
		_, err := backup.Import(t.Context(), strings.NewReader(file), &given)
		if err != nil {
			for _, change := range given {
				if change.(record.Restore).Row.Key().Space == record.Metadata {
					t.Fatalf("a refused file moved %v", change)
				}
			}
			return
		}
		first := embedded(t, node.Config{})
		first.MustCommit(given...)
		rows := stored(t, first)
		for _, actor := range first.Actors() {
			stored, _ := rows[actor.Key()].(record.Actor)
			testkit.Equal(t, "the stored actor", stored, actor)
		}
		second := embedded(t, node.Config{})
		restore(t, second, export(t, first))
		for key, row := range stored(t, second) {
			if key.Space == record.Records || key.Space == record.Labels {
				testkit.Equal(t, "the row after a round trip", row, rows[key])
			}
		}
	})
}
