package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"endorsed/collector"
	"endorsed/store"
)

type doctorSettings struct {
	storeSettings
	catalogSettings
	network networkSettings
	streams streamSettings
}

func (d *doctorSettings) examinations(flags *pflag.FlagSet) ([]examination, error) {
	selection, errCatalog := d.selection()
	labelers, errStreams := d.streams.check()
	unsuited := d.network.suit(d.streams.firehose(), flags)
	client, errNetwork := d.network.client()
	if err := errors.Join(errCatalog, errStreams, errNetwork); err != nil {
		return nil, err
	}
	all := []examination{d.examineStore}
	probe := func(check, place string, run func(context.Context) error, mend string) {
		all = append(all, func(ctx context.Context) []finding {
			if place == "" {
				return []finding{judge(check, nil, "turned off", "")}
			}
			switch err := run(ctx); {
			case errors.Is(err, collector.ErrSilent):
				return []finding{warn(check, fmt.Errorf("%s: %w", place, err), "if it is a new PDS, make an account there; otherwise "+mend)}
			case err != nil:
				return []finding{judge(check, fmt.Errorf("%s: %w", place, err), "", mend)}
			}
			return []finding{judge(check, nil, place+" answers", "")}
		})
	}
	if len(selection.Catalog.All) == 0 {
		d.streams.jetstreamURLs = nil // as in serve
	}
	if len(d.streams.jetstreamURLs) == 0 {
		probe("jetstream", "", nil, "")
	}
	for _, address := range d.streams.jetstreamURLs {
		probe("jetstream", hostOf(address), jetstream(selection.Catalog, address).Probe,
			"check that this --jetstream-url ends in "+v2Path+", /subscribe or "+collector.FirehosePath+", as its server expects, and can be reached from here, or replace it")
	}
	if unsuited != nil {
		all = append(all, func(context.Context) []finding { return []finding{warn("firehose", unsuited, addLocalFlags)} })
	}
	probe("slingshot", hostOf(d.network.SlingshotURL), client.ProbeSlingshot,
		"check --slingshot-url, or make it empty: identities then come from PLC, more slowly")
	probe("plc", hostOf(d.network.PLCURL), client.ProbePLC,
		"check --plc-url: service tokens and labels cannot be verified without it")
	probe("relay", hostOf(d.network.RelayURL), client.ProbeRelay,
		"set --relay-url to a relay that has listReposByCollection or to a PDS, or make it empty and name authors with backfill --did")
	for _, did := range labelers {
		probe("labeler", string(did), d.network.labeler(client, selection.Catalog, did).Probe,
			"check that the DID is a labeler's, with an #atproto_labeler service that is up and signs as that DID with its #atproto_label key, or drop this --labeler")
	}
	return all, nil
}

// hostOf leaves out the password that a URL may hold.
func hostOf(address string) string {
	u, _ := url.Parse(address)
	return u.Host
}

func (d *doctorSettings) examineStore(ctx context.Context) []finding {
	if d.redisURL == "" && d.mustExist() != nil {
		return []finding{judge("store", nil, "none yet; serve will make one in "+d.dataDir, "")}
	}
	opened, err := d.open()
	if errors.Is(err, store.ErrLocked) {
		return []finding{judge("store", nil, d.dataDir+" is in use by a daemon", "")}
	}
	if err == nil {
		defer opened.Close()
		_, _, err = opened.Head(ctx)
	}
	readable := fmt.Sprintf("can be read as format %d", store.Format)
	if err == nil && opened.Older() {
		readable = fmt.Sprintf("will be migrated to format %d", store.Format)
	}
	if d.redisURL == "" && !d.requireRedis {
		return []finding{judge("store", err, d.dataDir+" "+readable, "check --data-dir, or import a backup into a new one")}
	}
	if err != nil {
		return []finding{judge("redis", err, "", "check --redis-url (REDIS_URL), and that the server is up and can be reached from here")}
	}
	reached := []finding{judge("redis", nil, describeRedis(d.redisURL, opened)+" "+readable, "")}
	return slices.Concat(reached, examineRedis(ctx, opened), examineCost(ctx, opened, time.Now()))
}

func describeRedis(address string, opened *store.Store) string {
	if opened.UsesTLS() {
		return hostOf(address) + " (TLS)"
	}
	return hostOf(address) + " (no TLS)"
}

func examineRedis(ctx context.Context, opened *store.Store) []finding {
	scripts := judge("scripts", opened.CheckScripts(ctx), "Redis runs the commit script",
		"allow this user EVAL and EVALSHA on the keys under --key-prefix")
	policy, err := opened.Eviction(ctx)
	if err != nil {
		return []finding{scripts, judge("eviction", nil, "Redis does not say; make sure that it is off", "")}
	}
	if policy != "" {
		err = fmt.Errorf("maxmemory-policy is %s, which may drop keys of the index", policy)
	}
	return []finding{scripts, judge("eviction", err, "off",
		"run CONFIG SET maxmemory-policy noeviction, or turn eviction off in the provider's console")}
}
