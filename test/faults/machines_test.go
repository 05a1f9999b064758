package faults

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

func TestReplicasFollowTheLogAndReportTheirLag(t *testing.T) {
	r := newRig(t)
	near := r.replica() // of an empty store
	writer := r.midStream()
	proxy := r.viaProxy()
	far := r.replica()

	stale := r.caughtUp(far)
	proxy.Answer("ERR this way is cut")
	r.send(500)
	r.agreeLive(writer, near)
	behind := r.waiting(far, "this way is cut")
	ahead := r.health(writer)
	// The history is dated in the past, so every lag is long, but this one is longer.
	if behind.Cursor != stale.Cursor || *behind.LagSeconds <= *ahead.LagSeconds {
		t.Errorf("a replica that is cut off has cursor %d and lag %.1f, and the writer %d and %.1f",
			behind.Cursor, *behind.LagSeconds, ahead.Cursor, *ahead.LagSeconds)
	}
	proxy.Answer("")

	r.emit(endorsement(time.Now().UnixMicro()))
	r.agree(writer, near, far)
	for _, replica := range []*testkit.Daemon{near, far} {
		health := r.await(replica, "the writer's head", func(h status.Health) bool { return h.Store.Head == r.health(writer).Store.Head })
		if since := time.Since(time.UnixMicro(r.last)).Seconds(); *health.LagSeconds > since+0.001 || health.Store.Reloads != 0 {
			t.Errorf("%.3f s after the last event a replica has lag %.3f and %d reloads", since, *health.LagSeconds, health.Store.Reloads)
		}
	}
}

func (r *rig) answers(server *testkit.Redis, text string, command ...any) {
	r.Helper()
	r.until(fmt.Sprint(text, " from ", command), func() bool {
		return strings.Contains(fmt.Sprint(server.Do(r.Context(), command...).Val()), text)
	})
}

const addUser = "ACL SETUSER indexer on >" + password + " ~* +@all"

func selfHosted(t *testing.T) {
	if testkit.ViaUpstash() {
		t.Skip("it is about Redis's own ways of being reached")
	}
}

func hostAndPort(server *testkit.Redis) string { return strings.Replace(server.Addr, ":", " ", 1) }

func TestSentinelFailsOverToAReplicaThatIsBehind(t *testing.T) {
	selfHosted(t)
	r := newRig(t, "--repl-diskless-sync-delay", "0")
	standby := testkit.StartRedis(t)
	r.do(standby, "REPLICAOF "+hostAndPort(r.redis))
	r.answers(r.redis, "state=online", "INFO", "replication")
	// It may judge the primary only once that is dead, however slow this machine is.
	sentinel := testkit.StartSentinel(t, "sentinel monitor main "+hostAndPort(r.redis)+" 1",
		"sentinel down-after-milliseconds main 600000", "sentinel failover-timeout main 5000")
	r.answers(sentinel, "master-link-status:ok", "SENTINEL", "REPLICAS", "main")

	r.set("REDIS_URL", sentinel.URL)
	r.refuses("serve", "master_name=")
	r.do(r.redis, addUser)
	r.do(standby, addUser)
	away := "127.0.0.1:" + testkit.FreePort(t)
	r.set("REDIS_URL", "redis://"+away+"?addr="+sentinel.Addr+"&master_name=main&username=indexer&password="+password)
	daemon, replica := r.midStream(), r.replica()
	r.answers(standby, fmt.Sprint(r.last), "GET", "endorse:cursor")

	r.do(r.redis, "ACL SETUSER default -psync -sync")
	r.do(r.redis, "CLIENT KILL TYPE replica")
	r.send(300)
	r.caughtUp(daemon)
	r.redis.Kill()
	r.redis = standby
	if r.storedCursor() >= r.last {
		t.Fatal("the standby has lost nothing")
	}
	r.send(300)
	r.do(sentinel, "SENTINEL SET main down-after-milliseconds 2000")
	r.finish(daemon, replica)
	r.reloaded(daemon)
	r.answers(standby, "role:master", "INFO", "replication")
	r.answers(standby, "user=indexer", "CLIENT", "LIST")
}

func TestAClusterHoldsEverythingInOneSlot(t *testing.T) {
	selfHosted(t)
	bus := testkit.FreePort(t)
	r := newRig(t, "--cluster-enabled", "yes", "--cluster-port", bus)
	other := testkit.StartRedis(t, "--cluster-enabled", "yes", "--cluster-port", testkit.FreePort(t))
	r.redis.Prefix = "{endorse}:"
	slot := r.redis.ClusterKeySlot(t.Context(), r.redis.Prefix).Val()
	r.do(r.redis, fmt.Sprint("CLUSTER ADDSLOTS ", slot))
	r.do(other, fmt.Sprintf("CLUSTER ADDSLOTSRANGE 0 %d %d 16383", slot-1, slot+1))
	r.do(other, "CLUSTER MEET "+hostAndPort(r.redis)+" "+bus)
	r.answers(r.redis, "cluster_state:ok", "CLUSTER", "INFO")
	r.answers(other, "cluster_state:ok", "CLUSTER", "INFO")

	// The URL names only the node that holds none of our keys.
	r.set("REDIS_URL", other.URL)
	r.refuses("serve", "cluster=true")
	r.refuses("serve --key-prefix {endorse}:", "cluster=true")
	r.set("REDIS_URL", other.URL+"?cluster=true")
	r.refuses("serve", "{endorse}:")
	r.set("ENDORSED_KEY_PREFIX", r.redis.Prefix)
	daemon, replica := r.midStream(), r.replica()

	r.do(r.redis, "SAVE")
	r.send(500)
	r.caughtUp(daemon)
	r.redis.Kill()
	r.redis.Start()
	r.reloaded(daemon)
	r.finish(daemon, replica)
}

func TestTLS(t *testing.T) {
	selfHosted(t)
	if runtime.GOOS == "darwin" {
		t.Skip("macOS ignores SSL_CERT_FILE")
	}
	port := testkit.FreePort(t)
	certificate, key := loopbackCertificate(t)
	r := newRig(t, "--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no")
	r.do(r.redis, addUser)
	secure, plain := "://indexer:"+password+"@127.0.0.1:"+port, "://indexer:"+password+"@"+r.redis.Addr

	r.set("REDIS_URL", "redis"+secure)
	r.refuses("serve", "use rediss://")
	r.refuses("backfill", "use rediss://")
	r.set("REDIS_URL", "rediss"+secure)
	r.refuses("serve", "SSL_CERT_FILE")
	r.set("SSL_CERT_FILE", certificate)
	r.set("REDIS_URL", "redis"+strings.Replace(plain, password, password+"x", 1))
	r.refuses("serve", "password")
	r.set("REDIS_URL", "rediss"+secure)
	r.finish(r.midStream())
}

// loopbackCertificate writes out the one that Go's test servers use for 127.0.0.1.
func loopbackCertificate(t *testing.T) (certificate, key string) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	write := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	der, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	return write("CERTIFICATE", server.Certificate().Raw), write("PRIVATE KEY", der)
}
