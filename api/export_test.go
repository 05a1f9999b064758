package api

import (
	"context"
	"testing"
	"time"

	"github.com/labstack/echo/v4"
)

// Only the tests of slow readers may lose one, however long a busy machine keeps the others from reading.
func init() { slowReader = time.Minute }

// Routes lists what a server registers.
func Routes(config Config) ([]*echo.Route, error) {
	e, err := newServer(context.Background(), config).routes()
	if err != nil {
		return nil, err
	}
	return e.Routes(), nil
}

// SetHeartbeat changes the feed's heartbeat for one test.
func SetHeartbeat(t *testing.T, every time.Duration) { set(t, &heartbeat, every) }

// SetSlowReader changes how long a reader may take nothing, for one test.
func SetSlowReader(t *testing.T, limit time.Duration) { set(t, &slowReader, limit) }

// SetInitTimeout changes how long a socket waits for connection_init, for one test.
func SetInitTimeout(t *testing.T, limit time.Duration) { set(t, &initTimeout, limit) }

func set(t *testing.T, setting *time.Duration, value time.Duration) {
	usual := *setting
	*setting = value
	t.Cleanup(func() { *setting = usual })
}
