package api

import (
	"context"
	"testing"
	"time"

	"github.com/labstack/echo/v4"
)

// Routes lists what a server registers.
func Routes(config Config) ([]*echo.Route, error) {
	e, err := newServer(context.Background(), config).routes()
	if err != nil {
		return nil, err
	}
	return e.Routes(), nil
}

// SetHeartbeat changes the feed's heartbeat for one test.
func SetHeartbeat(t *testing.T, every time.Duration) {
	usual := heartbeat
	heartbeat = every
	t.Cleanup(func() { heartbeat = usual })
}
