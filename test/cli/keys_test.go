package cli

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"endorsed/internal/testing/promised"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

// monitor returns a function that gives every command since, those inside scripts too.
func (s *site) monitor() func() string {
	conn, err := net.Dial("tcp", s.redis.Options().Addr)
	testkit.Must(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	_, _ = fmt.Fprint(conn, "MONITOR\r\n")
	lines := bufio.NewReader(conn)
	_, err = lines.ReadString('\n')
	testkit.Must(s.t, err)
	return func() string {
		s.do("ECHO", "the end")
		var all strings.Builder
		for line := ""; !strings.Contains(line, `"the end"`); all.WriteString(line) {
			line, err = lines.ReadString('\n')
			testkit.Must(s.t, err)
		}
		return all.String()
	}
}

func TestAnAppThatIsOffLeavesItsKeysAloneUntilItIsBack(t *testing.T) {
	for apps, c := range map[string]struct{ on, off string }{
		"atfund":    {"dids by", "feed actor"},
		"bsky":      {"actor", "dids by feed"},
		"certified": {"feed actor", "dids by"},
	} {
		t.Run(apps, func(t *testing.T) {
			s := newKeySite(t, 3)
			s.lead().Stop()
			left, commands := s.keys(words(c.off)...), s.monitor()

			daemon := s.serve("--apps", apps, "--auto-backfill", "--labeler", s.labeler.DID)
			leaves, edits := s.authors[0], s.authors[1]
			leaves.SetStatus("deactivated")
			s.stream.Append(simnet.Account(s.tick(), string(leaves.DID), "deactivated"))
			s.publish(edits.Delete(endorsements, "k"), edits.Put(activities, "new", activityBody), edits.Put(profiles, "self", `{"description":"New"}`))
			s.author("late")
			s.settle(daemon)
			s.job(words("backfill --discover --apps "+apps), 0)
			s.job(words("verify --apps "+apps), 0)
			daemon.Stop()
			seen, naming := commands(), func(kinds string) *regexp.Regexp {
				return regexp.MustCompile(`.*"endorse:(` + strings.ReplaceAll(kinds, " ", "|") + `):.*`)
			}
			testkit.Equal(t, "whether a command named a key of the app that is on", naming(c.on).MatchString(seen), true)
			testkit.Equal(t, "a command that named a key of another", naming(c.off).FindString(seen), "")
			testkit.Equal(t, "the keys of the others", s.keys(words(c.off)...), left)
			reader := testkit.Serve(t, s.env, "--read-only").Ready()
			testkit.Must(t, s.compareKeys(reader, words(c.on)...))
			reader.Kill()

			daemon = s.serve("--auto-backfill", "--labeler", s.labeler.DID)
			s.settle(daemon) // by which time it has ended the last daemon's complete
			s.awaitComplete()
			vouched := s.keys("dids", "by", "feed")
			s.expectKeys(daemon, promised.Kinds...)
			testkit.Equal(t, "the keys as complete first found them", vouched, s.keys("dids", "by", "feed"))
			testkit.Equal(t, "the events of the account that wrote meanwhile", len(s.keys("feed")["feed:"+string(edits.DID)]), 2)
		})
	}
}

func TestADaemonWithoutAtFundDeclaresItsKeysCompleteUnlessSetsOfEndorsersAreLeft(t *testing.T) {
	s := newKeySite(t, 2)
	daemon := s.lead("--apps", "certified")
	s.expectKeys(daemon, "feed", "actor", "label")
	testkit.Equal(t, "the keys of at.fund", s.keys("dids", "by"), nil)
	daemon.Stop()
	daemon = s.lead()
	s.expectKeys(daemon, promised.Kinds...)
	daemon.Stop()

	daemon = s.serve("--apps", "certified", "--auto-backfill", "--labeler", s.labeler.DID)
	s.settle(daemon)
	s.await(daemon, func(r status.Report) bool { return r.Complete })
	daemon.Stop()
	testkit.Equal(t, "complete, beside sets that nobody keeps", s.isComplete(), false)
	for key := range s.keys("dids") {
		s.do("DEL", "endorse:"+key)
	}
	s.lead("--apps", "certified")
}

func TestTheSetsOfLabelsFollowWhichLabelersAreNamed(t *testing.T) {
	s := newKeySite(t, 2)
	daemon := s.lead()
	s.expectKeys(daemon, promised.Kinds...)
	daemon.Stop()
	labelled := s.keys("label")

	// While the sets cannot be repaired, they must not count as verified.
	for _, c := range []struct {
		forbidden string
		flags     []string
		want      promised.Keys
	}{{"del", nil, nil}, {"sadd", []string{"--labeler", s.labeler.DID}, labelled}} {
		s.do("ACL", "SETUSER", "default", "-"+c.forbidden)
		daemon = s.serve(c.flags...)
		s.awaitRefusal(daemon)
		testkit.Equal(t, "complete, while the sets are wrong", s.isComplete(), false)
		s.do("ACL", "SETUSER", "default", "+"+c.forbidden)
		s.awaitComplete()
		testkit.Equal(t, "the sets", s.keys("label"), c.want)
		daemon.Stop()
	}
}

func TestALabelLeavesItsSetWhenItExpires(t *testing.T) {
	s := newKeySite(t, 1)
	daemon := s.follow()
	did := string(s.authors[0].DID)
	until := func(d time.Duration) string { return time.Now().Add(d).Format(time.RFC3339Nano) }
	commands := s.monitor()
	expiry := time.Now().Add(time.Second)
	s.label(
		simnet.Label{URI: did, Val: "past", Exp: until(-time.Hour)},
		simnet.Label{URI: did, Val: "brief", Exp: expiry.Format(time.RFC3339Nano)},
		simnet.Label{URI: did, Val: "lasting", Exp: until(time.Hour)},
	)
	testkit.Eventually(t, func() error {
		if len(s.keys("label")["label:lasting"]) == 0 {
			return errors.New("the last label is not stored")
		}
		return nil
	})
	inTime := time.Now().Before(expiry) // a stalled machine must not fail the test
	time.Sleep(time.Until(expiry))
	s.expectKeys(daemon, "label")
	keys, seen := s.keys("label"), commands()
	testkit.Equal(t, "the sizes of the sets", []int{len(keys["label:lasting"]), len(keys["label:brief"])}, []int{1, 0})
	if strings.Contains(seen, `"SADD" "endorse:label:past"`) || inTime && !strings.Contains(seen, `"SADD" "endorse:label:brief"`) {
		t.Errorf("only a label that is in force should enter its set:\n%s", seen)
	}
}

func TestAnImportedLabelWithAnEmptyOrOverlongValueHasNoSet(t *testing.T) {
	s := newKeySite(t, 1)
	s.follow().Stop()
	longest := strings.Repeat("é", 64)
	export := "{\"endorsedExport\":1}\n"
	values := []string{"", longest, longest + "x", strings.Repeat("x", 5000)}
	for _, value := range values {
		export += fmt.Sprintf(`{"label":{"src":%q,"uri":%q,"val":%q,"cts":"2026-01-01T00:00:00Z","at":1767225600000000}}`+"\n", s.labeler.DID, s.authors[0].DID, value)
	}
	path := filepath.Join(t.TempDir(), "labels.jsonl")
	testkit.Must(t, os.WriteFile(path, fmt.Appendf(nil, "%s{\"rows\":%d}\n", export, len(values)), 0o600))
	before := s.keys("label")
	expect(t, s.env, []string{"import", path}, 0, "imported")
	testkit.Equal(t, "the new sets", promised.Changed(before, s.keys("label")), []string{"label:" + longest})
	s.job(words("backfill"), 0)
	s.job(words("verify"), 0)
	testkit.Equal(t, "the new sets after an audit", promised.Changed(before, s.keys("label")), []string{"label:" + longest})
}

func TestAwkwardTextStaysText(t *testing.T) {
	s := newKeySite(t, 1)
	texts := []string{"a b", " a", "a\x00b", "a:b", ":", "{a}", "*", "[a-z]?\\", "a\r\nb", "\r\n*1\r\n$8\r\nFLUSHALL\r\n", "a;", "%s", "123", "db:head", "é"}
	want := promised.Keys{}
	for n, text := range texts {
		a, subject := s.NewAccount(s.pds, fmt.Sprintf("odd%d.test", n)), "did:"+text+"x"
		quoted := func(text string) []byte { raw, _ := json.Marshal(text); return raw }
		s.publish(
			a.Put(endorsements, "k", fmt.Sprintf(`{"subject":%s}`, quoted(subject))),
			a.Put(profiles, "self", fmt.Sprintf(`{"displayName":%s}`, quoted(text))),
		)
		s.label(simnet.Label{URI: string(a.DID), Val: text})
		did := string(a.DID)
		want["dids:"+subject], want["by:"+did], want["label:"+text] = map[string]string{did: ""}, map[string]string{subject: ""}, map[string]string{did: ""}
		want["actor:"+did] = map[string]string{"displayName": text, "handle": fmt.Sprintf("odd%d.test", n), "pds": s.pds.URL}
	}
	daemon := s.lead()
	s.expectKeys(daemon, promised.Kinds...)
	daemon.Stop()
	sound := s.keys(promised.Kinds...)
	for key, members := range want {
		testkit.Equal(t, key, sound[key], members)
	}
	s.job(words("verify"), 0)
	for key := range want { // an audit must find them by name too
		s.do("DEL", "endorse:"+key)
	}
	for _, text := range texts {
		s.put("label", "label:stray"+text, text)
	}
	s.job(words("backfill"), 0)
	testkit.Must(t, s.isSound(sound))
}

func TestTheKeysOfOtherProgramsAreLeftAlone(t *testing.T) {
	s := newKeySite(t, 2)
	others := words("endorse:feeds:a endorse:feed endorse:labels:a endorse:bye:a endorse:by endorse:actors:a endorse:didsx:a endorse:fa:a " +
		"endorse:Feed:a endorse:cache:feed:a endorse::feed:a endorse:meta endorsed:feed:a feed:a")
	for n, key := range others {
		s.do([][]any{{"SADD", key, "a"}, {"ZADD", key, 1, "a"}, {"HSET", key, "a", 1}, {"SET", key, "a"}}[n%4]...)
	}
	commands := s.monitor()
	s.follow().Stop()
	s.job(words("backfill --discover"), 0)
	s.job(words("verify"), 0)
	seen := commands()
	for _, key := range others {
		if strings.Contains(seen, `"`+key+`"`) || s.redis.Exists(t.Context(), key).Val() == 0 {
			t.Errorf("%s was touched", key)
		}
	}
}

// gainsKeys starts a daemon that can write no hash at first. That holds the store at a moment when keys are missing.
func (s *site) gainsKeys(args []string, kinds ...string) *testkit.Daemon {
	s.t.Helper()
	s.do("ACL", "SETUSER", "default", "-hset")
	daemon := testkit.Serve(s.t, s.env, slices.Concat(s.Flags(), args)...)
	s.awaitRefusal(daemon)
	testkit.Equal(s.t, "complete, while keys are missing", s.isComplete(), false)
	s.do("ACL", "SETUSER", "default", "+hset")
	s.expectKeys(daemon.Ready(), kinds...)
	return daemon
}

func TestTheStoreOfEachReleaseGetsEveryKeyByItself(t *testing.T) {
	lexicons := " --lexicons " + lexiconFolder(t, "lexicons", "com.example.note")
	for release, c := range map[string]struct{ flags, kinds string }{
		"format1": {"--labeler " + simnet.DID(0), "dids by feed actor label"},
		"f206b93": {"--labeler " + simnet.DID(99) + lexicons, "dids by feed actor label"},
		"69da684": {"--apps atfund,bsky --labeler " + simnet.DID(99) + lexicons, "dids by actor label"},
	} {
		t.Run(release, func(t *testing.T) {
			s := newSite(t)
			s.redis.Kill()
			unpack(t, release, "dump.rdb", s.redis.Dir)
			s.redis.Start()
			s.gainsKeys(words(c.flags), words(c.kinds)...)
			testkit.Equal(t, "the keys of other kinds", s.keys(promised.Kinds...), s.keys(words(c.kinds)...))
			testkit.Equal(t, "complete, which it must earn again", s.isComplete(), false)
		})
	}
}

func TestACompleteStoreWithOnlyTheSetsOfEndorsersIsNotCompleteUntilItHasTheOtherKeys(t *testing.T) {
	s := newKeySite(t, 3)
	s.lead().Stop()
	for key := range s.keys("by", "feed", "actor", "label") {
		s.do("DEL", "endorse:"+key)
	}
	const rows = "endorse:db:row:m:rows"
	left := gjson.Get(s.redis.Get(t.Context(), rows).Val(), "value").Int()
	left -= s.redis.Del(t.Context(), "endorse:db:row:m:kept", "endorse:db:row:m:label time").Val()
	s.do("SET", rows, fmt.Sprintf(`{"name":"rows","value":%d}`, left))
	testkit.Equal(t, "complete at first", s.isComplete(), true)

	// Without --auto-backfill, a store that was taken to have lost rows would never be complete again.
	daemon := s.gainsKeys(words("--labeler "+s.labeler.DID+" --jetstream-url "+s.stream.URL), promised.Kinds...)
	s.awaitComplete()
	testkit.Must(t, s.compareKeys(daemon, promised.Kinds...))
}
