package status

import (
	"bytes"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"endorsed/collector"
)

// MetricsType is the media type of Metrics.
const MetricsType = string(expfmt.FmtText)

// Metrics returns the report, and the process's own figures, as Prometheus text.
func (r Report) Metrics() ([]byte, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(r.measure())
	families, err := prometheus.Gatherers{registry, prometheus.DefaultGatherer}.Gather()
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	for _, family := range families {
		if strings.HasPrefix(family.GetName(), "atproto_") { // a library's, for a cache that is not in use
			continue
		}
		if _, err := expfmt.MetricFamilyToText(&text, family); err != nil {
			return nil, err
		}
	}
	return text.Bytes(), nil
}

type labels = prometheus.Labels

func (r Report) measure() *readings {
	m := &readings{}
	m.gauge("info", "The release, as a label.", 1, labels{"version": r.Version})
	m.gauge("healthy", "Whether /health says ok.", oneIf(r.Status == "ok"), nil)
	m.gauge("ready", "Whether the index is loaded.", oneIf(r.Ready), nil)
	m.gauge("complete", "Whether /health says complete.", oneIf(r.Complete), nil)
	m.gauge("repos_unread", "Repos that are yet to be read.", float64(r.Unread), nil)
	m.gauge("repos_unavailable", "Repos that have failed for a day, or whose DIDs are gone.", float64(r.Unavailable), nil)
	for limit, count := range map[string]int{"delayed": r.Limited.Delayed, "size": r.Limited.OverSize, "allowance": r.Limited.OverAllowance} {
		m.gauge("limited_accounts", "Accounts that a limit on authors holds back.", float64(count), labels{"limit": limit})
	}
	if r.LagSeconds != nil {
		m.gauge("lag_seconds", "How far the cursor is behind the clock.", *r.LagSeconds, nil)
		m.gauge("cursor_timestamp_seconds", "The time up to which the stream is dealt with.", float64(r.Cursor)/1e6, nil)
	}
	m.source("stream", r.Stream, nil)
	for did, labeler := range r.Labelers {
		m.source("labeler", labeler, labels{"labeler": string(did)})
	}
	for nsid, count := range r.Records {
		m.gauge("records", "Valid records of active accounts.", float64(count), labels{"collection": string(nsid)})
	}
	for cause, count := range r.Skipped {
		m.counter("skipped_total", "Input that was skipped.", float64(count), labels{"cause": string(cause)})
	}
	m.gauge("store_up", "Whether the store is loaded and answering.", oneIf(r.Store.State == "ok"), nil)
	m.counter("store_reloads_total", "Times that the index had to be loaded again.", float64(r.Store.Reloads), nil)
	m.counter("redis_commands_total", "Redis commands that this process has sent.", float64(r.Store.Commands), nil)
	m.gauge("redis_commands_this_month", "Redis commands that all writers have sent this month (UTC).", float64(r.Store.CommandsThisMonth), nil)
	m.counter("redis_sent_bytes_total", "Bytes that this process has sent to Redis.", float64(r.Store.BytesSent), nil)
	m.counter("redis_received_bytes_total", "Bytes that this process has received from Redis.", float64(r.Store.BytesReceived), nil)
	m.gauge("redis_bytes_this_month", "Bytes between all writers and Redis this month (UTC).", float64(r.Store.BytesThisMonth), nil)
	m.gauge("store_size_bytes", "What the store takes.", float64(r.Store.SizeBytes), nil)
	if b := r.Backfill; b != nil {
		m.gauge("backfill_running", "Whether a backfill job is running.", oneIf(b.Running), nil)
		m.gauge("backfill_owed", "Accounts queued, under way or due a retry.", float64(b.Pending), nil)
		m.counter("backfill_done_total", "Accounts that were read.", float64(b.Done), nil)
		m.counter("backfill_failed_total", "Attempts to read an account that failed.", float64(b.Failed), nil)
	}
	m.gauge("memory_live_bytes", "The heap in use after the last garbage collection.", float64(r.Memory.LiveBytes), nil)
	if r.Memory.LimitBytes != 0 {
		m.gauge("memory_limit_bytes", "GOMEMLIMIT.", float64(r.Memory.LimitBytes), nil)
	}
	return m
}

// readings is a prometheus.Collector of values that are already known.
type readings []prometheus.Metric

func (m *readings) source(name string, s collector.Status, of labels) {
	m.gauge(name+"_connected", "Whether the "+name+"'s socket is open.", oneIf(s.State == collector.Connected), of)
	m.counter(name+"_events_total", "Events read from the "+name+", repeats included.", float64(s.Events), of)
	m.counter(name+"_reconnects_total", "Connections to the "+name+" that failed or ended.", float64(s.Reconnects), of)
}

func (m *readings) gauge(name, help string, value float64, of labels) {
	m.add(prometheus.GaugeValue, name, help, value, of)
}

func (m *readings) counter(name, help string, value float64, of labels) {
	m.add(prometheus.CounterValue, name, help, value, of)
}

func (m *readings) add(kind prometheus.ValueType, name, help string, value float64, of labels) {
	*m = append(*m, prometheus.MustNewConstMetric(prometheus.NewDesc("endorsed_"+name, help, nil, of), kind, value))
}

func (m *readings) Describe(chan<- *prometheus.Desc) {}

func (m *readings) Collect(out chan<- prometheus.Metric) {
	for _, metric := range *m {
		out <- metric
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
