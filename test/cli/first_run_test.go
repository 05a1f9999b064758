package cli

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"endorsed/internal/testing/testkit"
	"endorsed/internal/web/status"
)

func expectPage(t *testing.T, url string) {
	t.Helper()
	response, err := http.Get(url)
	testkit.Must(t, err)
	defer response.Body.Close()
	if kind := response.Header.Get("Content-Type"); response.StatusCode != http.StatusOK || !strings.HasPrefix(kind, "text/html") {
		t.Errorf("%s gave %s, %s", url, response.Status, kind)
	}
}

func TestAReplaySaysWhatItStoredAndWhatToOpen(t *testing.T) {
	lines, err := os.ReadFile(example)
	testkit.Must(t, err)
	spoiled := filepath.Join(t.TempDir(), "spoiled.jsonl")
	testkit.Must(t, os.WriteFile(spoiled, append(lines, "not JSON\n{\n"...), 0o600))
	for file, skipped := range map[string]string{example: "0", spoiled: "2"} {
		daemon := testkit.Serve(t, nil, "--replay", file, "--data-dir", t.TempDir())
		said := logged(t, daemon, `the file is read.* file=(\S+) records=([1-9]\d*) skipped=(\d+) open=(\S+)`)
		var report status.Report
		testkit.Must(t, daemon.Get("/status", &report))
		records := 0
		for _, count := range report.Records {
			records += count
		}
		testkit.Equal(t, "what the log says", said, []string{file, strconv.Itoa(records), skipped, daemon.URL})
		expectPage(t, said[3])
	}
}

func TestCommonMistakesLeadToTheirFix(t *testing.T) {
	trails := filepath.Join(testkit.Root(), "examples", "trails")
	logged(t, testkit.Serve(t, nil, "--replay", filepath.Join(trails, "stream.jsonl")), "give their --lexicons")

	missing := filepath.Join(t.TempDir(), "my-lexicons")
	for _, command := range words("serve schema doctor backfill") {
		expect(t, nil, []string{command, "--lexicons", missing}, 2, "--lexicons", missing+": no such file or directory")
	}
	expect(t, []string{"ENDORSED_LEXICONS=" + missing}, words("serve"), 2, missing)
	expect(t, nil, words("count"), 2, "endorsed count SUBJECT")
	expect(t, nil, words("schema lexicons"), 2, "takes only flags")
	expect(t, nil, words("status"), 2, "found no daemon", "there is no store", "--url")
	expect(t, nil, []string{"export", filepath.Join(missing, "backup.jsonl")}, 2, "backup.jsonl: no such file or directory")
}

// urlOfDaemon starts one with no more than it is given, and returns the URL that it says to open.
func urlOfDaemon(t *testing.T, env, args string) string {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	testkit.Must(t, err)
	defer log.Close()
	ctx, kill := context.WithCancel(t.Context())
	daemon := testkit.Command(ctx, t, words(env), words("serve "+args)...)
	daemon.Stderr = log
	testkit.Must(t, daemon.Start())
	t.Cleanup(func() {
		kill()
		_ = daemon.Wait()
	})
	var said [][]byte
	testkit.Eventually(t, func() error {
		text, err := os.ReadFile(log.Name())
		if said = regexp.MustCompile(`listening; open .* url=(\S+) `).FindSubmatch(text); said == nil {
			return fmt.Errorf("%s serve %s logged %q: %w", env, args, text, err)
		}
		return nil
	})
	return string(said[1])
}

func TestEachFormOfAnAddressGivesAURLThatOpens(t *testing.T) {
	for _, form := range [][2]string{
		{"", "--listen N"}, {"", "--listen :N"}, {"", "--listen 0.0.0.0:N"}, {"", "--listen 127.0.0.1:N"},
		{"ENDORSED_LISTEN=N", ""}, {"ENDORSED_LISTEN= PORT=N", ""},
	} {
		port := testkit.FreePort(t)
		withPort := func(text string) string { return regexp.MustCompile(`N$`).ReplaceAllString(text, port) }
		url := urlOfDaemon(t, withPort(form[0]), withPort(form[1]))
		testkit.Equal(t, fmt.Sprint("the URL for ", form), url, "http://127.0.0.1:"+port)
		expectPage(t, url)
		expect(t, words(withPort(form[0])), words("status "+withPort(form[1])), 0, ", up ")
	}
}

func TestTheURLOfADaemonOnThisMachineNeedsNoScheme(t *testing.T) {
	address := strings.TrimPrefix(replayed(t, adminToken).URL, "http://")
	_, port, _ := strings.Cut(address, ":")
	for _, url := range []string{port, ":" + port, address, "localhost:" + port} {
		expect(t, nil, words("count fern.example --url "+url), 0, "2\n")
	}
	expect(t, adminToken, words("block --url "+port), 0)
}

func TestDurationsAndSizesTakeTheirUsualUnits(t *testing.T) {
	expectPage(t, urlOfDaemon(t, "", "--backfill-every 7d --author-max-bytes 64MiB"))
	expectPage(t, urlOfDaemon(t, "ENDORSED_BACKFILL_EVERY=7d ENDORSED_AUTHOR_MAX_BYTES=64MiB", ""))
	expectPage(t, urlOfDaemon(t, "", "--backfill-every 168h --author-max-bytes 67108864"))

	// The unit reaches the writer.
	for size, refuses := range map[string]bool{"1KiB": true, "1MiB": false} {
		daemon := replayed(t, words("ENDORSED_AUTHOR_MAX_BYTES="+size))
		testkit.Equal(t, "whether "+size+" refuses records", logged(t, daemon, `skipped=(\d+)`)[0] != "0", refuses)
	}
}

func TestABadValueIsToldTheFormsThatWork(t *testing.T) {
	for flag, form := range map[string]string{"backfill-every": "7d", "author-max-bytes": "64MiB", "listen": "3000"} {
		variable := "ENDORSED_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
		expect(t, nil, []string{"serve", "--" + flag, "soon"}, 2, "--"+flag, form)
		expect(t, []string{variable + "=soon"}, words("serve"), 2, variable, form)
	}
}

func TestTheHelpIsTheReferenceForFlags(t *testing.T) {
	expect(t, nil, words("--help"), 0, "your own lexicons", "endorsed serve --apps bsky --lexicons", "Exit codes")
	for _, command := range words("serve count status backfill verify block unblock doctor export import schema version") {
		help := expect(t, nil, []string{command, "--help"}, 0, "Examples:", "endorsed "+command, "ENDORSED_LOG_LEVEL", "Exit codes").Stdout
		if strings.Contains(help, "[=") {
			t.Errorf("the help of %s gives a switch values:\n%s", command, help)
		}
	}
	help := expect(t, nil, words("serve --help"), 0, "REDIS_URL", "PORT", "BSKY_PROFILE_BACKFILL_ENABLED").Stdout
	for _, want := range []string{"(default 7d)", "(default 32MiB)", "(default 127.0.0.1:8080)"} {
		if !strings.Contains(strings.Join(words(help), " "), want) {
			t.Errorf("the help lacks %s:\n%s", want, help)
		}
	}
	flags := regexp.MustCompile(`(?m)^  (--[a-z-]+)`).FindAllString(help, 6)
	testkit.Equal(t, "the first flags", words(strings.Join(flags, "")), words("--replay --lexicons --apps --listen --redis-url --data-dir"))
}

func TestStatusAndDoctorShowOnlyWhatApplies(t *testing.T) {
	env := words("ENDORSED_DATA_DIR=" + t.TempDir())
	lacks := func(command, pattern string) {
		t.Helper()
		printed := expect(t, env, words(command), 0, "store").Stdout
		if found := regexp.MustCompile(pattern).FindString(printed); found != "" {
			t.Errorf("%s speaks of %q:\n%s", command, found, printed)
		}
	}
	const ofRedis = `(?i)\b(redis|commands|traffic|month|free tier|allowance)\b`
	daemon := replayed(t, env)
	lacks("status", ofRedis+`|\b(unread|backfill|lag)\b`)
	lacks("doctor", ofRedis)
	daemon.Stop()
	lacks("status", ofRedis)
	lacks("doctor", ofRedis)

	env = words("REDIS_URL=" + testkit.StartRedis(t).URL)
	expect(t, nil, words("status --url "+replayed(t, env).URL), 0, "commands this month", "traffic this month")
	expect(t, env, words("status"), 0, "commands this month", "traffic this month")
}
