package cli

import (
	"io"
	"net/http"
	"regexp"
	"testing"

	"endorsed/internal/testing/testkit"
)

func TestStatusAndTheMetricsShowTrafficAndSize(t *testing.T) {
	redis := testkit.StartRedis(t)
	testkit.Must(t, redis.SetRange(t.Context(), "ballast", 5_000_000, "x").Err())
	daemon := replayed(t, []string{"REDIS_URL=" + redis.URL})
	printed := expect(t, nil, words("status --url "+daemon.URL), 0, "MB of traffic this month").Stdout
	if !regexp.MustCompile(`bytes +([5-9]|\d\d)\.\d MB stored, 0\.\d MB of traffic`).MatchString(printed) {
		t.Errorf("want a size of over 5 MB, and under 1 MB of traffic, in:\n%s", printed)
	}

	response, err := http.Get(daemon.URL + "/metrics")
	testkit.Must(t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	testkit.Must(t, err)
	for _, want := range []string{"redis_bytes_this_month [1-9]", "redis_sent_bytes_total [1-9]", "redis_received_bytes_total [1-9]", "store_size_bytes [1-9]"} {
		if !regexp.MustCompile("\nendorsed_" + want).Match(metrics) {
			t.Errorf("the metrics lack %q", want)
		}
	}
}
