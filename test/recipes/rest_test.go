//go:build bridge

package recipes_test

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/redis/go-redis/v9"
)

// A rest stands in for Upstash's REST interface in front of a real Redis, as far as @upstash/redis uses it here:
// a command is posted to /, or a list of them to /pipeline, and strings come back in base64 if a header asks for that.
type rest struct {
	url                string
	redis              *redis.Client
	requests, commands atomic.Int64
}

const restToken = "a-token-for-the-tests"

func startREST(t *testing.T, address string) *rest {
	r := &rest{redis: redis.NewClient(&redis.Options{Addr: address, Protocol: 2})} // whose replies are flat, as Upstash's are
	server := httptest.NewServer(r)
	t.Cleanup(func() {
		server.Close()
		_ = r.redis.Close()
	})
	r.url = server.URL
	return r
}

func (r *rest) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.requests.Add(1)
	encoded := request.Header.Get("Upstash-Encoding") == "base64"
	var command []any
	var commands [][]any
	switch {
	case request.Header.Get("Authorization") != "Bearer "+restToken:
		http.Error(w, `{"error":"the token is wrong"}`, http.StatusUnauthorized)
	case request.URL.Path == "/" && json.UnmarshalRead(request.Body, &command) == nil:
		reply := r.run(request.Context(), command, encoded)
		if reply["error"] != nil {
			w.WriteHeader(http.StatusBadRequest)
		}
		_ = json.MarshalWrite(w, reply)
	case request.URL.Path == "/pipeline" && json.UnmarshalRead(request.Body, &commands) == nil:
		var replies []map[string]any
		for _, command := range commands {
			replies = append(replies, r.run(request.Context(), command, encoded))
		}
		_ = json.MarshalWrite(w, replies)
	default:
		http.Error(w, `{"error":"the stand-in does not know this request"}`, http.StatusBadRequest)
	}
}

func (r *rest) run(ctx context.Context, command []any, encoded bool) map[string]any {
	r.commands.Add(1)
	result, err := r.redis.Do(ctx, command...).Result()
	if err != nil && !errors.Is(err, redis.Nil) {
		return map[string]any{"error": err.Error()}
	}
	if encoded {
		result = inBase64(result)
	}
	return map[string]any{"result": result}
}

func inBase64(reply any) any {
	switch reply := reply.(type) {
	case string:
		return base64.StdEncoding.EncodeToString([]byte(reply))
	case []any:
		for i, item := range reply {
			reply[i] = inBase64(item)
		}
	}
	return reply
}
