package cli

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"endorsed/internal/app"
	"endorsed/internal/apps/semble"
	"endorsed/internal/node"
	"endorsed/internal/record"
	"endorsed/internal/testing/testkit"
	"endorsed/store"
)

func TestAVerbGivesUpOnAStoreThatKeepsItWaiting(t *testing.T) {
	for reason, args := range map[string][]string{
		"Redis is full":     {"--maxmemory", "1"},
		"loading the index": {"--user", "default", "on", "nopass", "~*", "+@all", "-scan"},
		"Redis is away":     nil,
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			redis := testkit.StartRedis(t, args...)
			s := nodeSettings{
				storeSettings:   storeSettings{redisURL: redis.URL, prefix: store.DefaultPrefix, dataDir: t.TempDir()},
				catalogSettings: catalogSettings{choice: app.Choice{Apps: []string{"atfund"}}, semblePrefix: semble.Prefix},
				patience:        time.Second,
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			err := s.run(ctx, func(ctx context.Context, n *node.Node) error {
				if args == nil {
					redis.Stop()
				}
				// A store's first commit is not held to maxmemory.
				return errors.Join(n.Commit(ctx, record.Enqueue{DID: "did:web:a.example"}), n.Commit(ctx, record.Enqueue{DID: "did:web:b.example"}))
			})
			if err == nil || !strings.HasPrefix(err.Error(), "gave up") || !strings.Contains(err.Error(), reason) {
				t.Errorf("got %v", err)
			}
		})
	}
}
