package testkit

import (
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"
)

// A laggard is a real replica that hears of each write late.
type laggard struct {
	*Redis
	primary *Redis
	frozen  sync.RWMutex
}

const lag = 100 * time.Millisecond

func startLaggard(t testing.TB, primary *Redis) *laggard {
	t.Helper()
	l := &laggard{primary: primary}
	link := accept(t, "127.0.0.1:0", l.carry)
	l.Redis = StartPlain(t, "--replicaof", strings.Replace(link.Addr().String(), ":", " ", 1))
	return l
}

func (l *laggard) carry(replica net.Conn) {
	defer replica.Close()
	primary, err := net.Dial("tcp", l.primary.direct)
	if err != nil {
		return
	}
	defer primary.Close()
	go func() { _, _ = io.Copy(primary, replica) }()
	type delivery struct {
		data []byte
		due  time.Time
	}
	late := make(chan delivery, 1<<16)
	go func() {
		defer close(late)
		for buffer := make([]byte, 64<<10); ; {
			n, err := primary.Read(buffer)
			if err != nil {
				return
			}
			late <- delivery{append([]byte(nil), buffer[:n]...), time.Now().Add(lag)}
		}
	}()
	for d := range late {
		time.Sleep(time.Until(d.due))
		l.frozen.RLock()
		_, _ = replica.Write(d.data)
		l.frozen.RUnlock()
	}
}

func (l *laggard) freeze() (thaw func()) {
	l.t.Helper()
	offset := func(r *Redis) string {
		return r.InfoMap(l.t.Context(), "replication").Item("Replication", "master_repl_offset")
	}
	Eventually(l.t, func() error {
		if !strings.Contains(l.Info(l.t.Context(), "replication").Val(), "master_link_status:up") || offset(l.Redis) != offset(l.primary) {
			return errors.New("the replica is behind")
		}
		return nil
	})
	l.frozen.Lock()
	thaw = sync.OnceFunc(l.frozen.Unlock)
	l.t.Cleanup(thaw)
	return thaw
}
