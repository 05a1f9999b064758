package manual

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/gorilla/websocket"

	"endorsed/internal/testing/testkit"
)

// The shell has no PATH, so an example can run only these programs, and they can reach only the test's servers.
// A page cuts a stream (curl -sN) off after a moment. Here it lasts until its reader has enough, however slow the machine.
const programs = `
endorsed() { "$BINARY" "$@"; }
fetch() { exec "$CURL" -q --noproxy '*' --connect-to "::$ENDORSED_LISTEN" "$@"; }
curl() { if [ "$1" = -sN ]; then fetch "$@" -m 60 2>/dev/null & else (fetch "$@"); fi; }
redis-cli() { "$REDIS_CLI" --no-raw -u "$REDIS" "$@"; }
grep() { "$GREP" "$@"; }
`

var serving = regexp.MustCompile(`^endorsed serve (.*)`)

// A terminal runs one page's commands in a folder that has a link to the examples.
type terminal struct {
	t         *testing.T
	dir       string
	address   string // the daemon's
	env       []string
	addresses *strings.Replacer
	stop      func() // ends the daemon, if there is one
}

func newTerminal(t *testing.T) *terminal {
	term := &terminal{t: t, dir: t.TempDir(), address: "127.0.0.1:" + testkit.FreePort(t), stop: func() {}}
	testkit.Must(t, os.Symlink(filepath.Join(testkit.Root(), "examples"), filepath.Join(term.dir, "examples")))
	redis := testkit.StartPlain(t)
	binary := testkit.Command(t.Context(), t, nil) // whose environment turns the public services off
	ours := []string{"PATH=/nowhere", "BINARY=" + binary.Path, "REDIS=" + redis.URL, "ENDORSED_LISTEN=" + term.address}
	term.env = slices.Concat(binary.Env, ours)
	for variable, program := range map[string]string{"CURL": "curl", "REDIS_CLI": "redis-cli", "GREP": "grep"} {
		path, err := exec.LookPath(program)
		if err != nil {
			t.Skipf("needs %s on the PATH", program)
		}
		term.env = append(term.env, variable+"="+path)
	}
	term.addresses = strings.NewReplacer("go run . ", "endorsed ", "localhost:8080", term.address, "localhost:6379", redis.Addr)
	t.Cleanup(func() { term.stop() })
	return term
}

func (term *terminal) shell(script string) *exec.Cmd {
	cmd := exec.Command("bash", "--norc", "-c", programs+script)
	cmd.Dir, cmd.Env = term.dir, term.env
	return cmd
}

// run returns what a command prints, and ends the test if it fails.
func (term *terminal) run(command string) string {
	term.t.Helper()
	command = term.addresses.Replace(command)
	if found := serving.FindStringSubmatch(command); found != nil {
		term.serve(found[1])
		return ""
	}
	output, err := term.shell(command).CombinedOutput()
	if err != nil {
		term.t.Fatalf("%s: %v\n%s", command, err, output)
	}
	return string(output)
}

// serve starts a daemon, and waits until it has stored all of its file.
func (term *terminal) serve(flags string) {
	t := term.t
	if !slices.Contains(strings.Fields(flags), "--replay") {
		t.Fatalf(`"serve %s" has no --replay, so its block must begin with "# Needs …"`, flags)
	}
	term.stop()
	var log bytes.Buffer
	cmd := term.shell(`exec "$BINARY" serve ` + flags)
	cmd.Stderr = &log
	testkit.Must(t, cmd.Start())
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(ended)
	}()
	term.stop = func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		<-ended
	}
	testkit.Eventually(t, func() error {
		select {
		case <-ended:
			t.Fatalf("serve %s ended:\n%s", flags, &log)
		default:
		}
		return term.complete()
	})
}

func (term *terminal) complete() error {
	response, err := http.Get("http://" + term.address + "/health")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var health struct {
		Complete   bool           `json:"complete"`
		Incomplete jsontext.Value `json:"incomplete"`
	}
	if err := json.UnmarshalRead(response.Body, &health); err != nil {
		return err
	}
	if !health.Complete {
		return fmt.Errorf("the index is not complete: %s", health.Incomplete)
	}
	return nil
}

// ask sends a GraphQL document. The function that it returns gives the answer, or a subscription's first event.
func (term *terminal) ask(document string) func() jsontext.Value {
	t := term.t
	request, err := json.Marshal(map[string]string{"query": document})
	testkit.Must(t, err)
	if strings.HasPrefix(document, "subscription") {
		return term.subscribe(request)
	}
	response, err := http.Post("http://"+term.address+"/graphql", "application/json", bytes.NewReader(request))
	testkit.Must(t, err)
	defer response.Body.Close()
	var answer jsontext.Value
	testkit.Must(t, json.UnmarshalRead(response.Body, &answer))
	return func() jsontext.Value { return answer }
}

func (term *terminal) subscribe(request []byte) func() jsontext.Value {
	t := term.t
	dialer := websocket.Dialer{Subprotocols: []string{"graphql-transport-ws"}}
	socket, response, err := dialer.Dial("ws://"+term.address+"/graphql/ws", nil)
	testkit.Must(t, err)
	_ = response.Body.Close()
	t.Cleanup(func() { _ = socket.Close() })
	testkit.Must(t, socket.SetReadDeadline(time.Now().Add(time.Minute))) // only ends a hung test
	await := func(kind string) jsontext.Value {
		for {
			_, text, err := socket.ReadMessage()
			testkit.Must(t, err)
			var message struct {
				Type    string         `json:"type"`
				Payload jsontext.Value `json:"payload"`
			}
			testkit.Must(t, json.Unmarshal(text, &message))
			switch message.Type {
			case kind:
				return message.Payload
			case "error":
				t.Fatalf("the subscription failed: %s", text)
			}
		}
	}
	// Messages are handled in order, so the answer to a query shows that the subscription has begun.
	for _, message := range []string{
		`{"type":"connection_init"}`,
		`{"type":"subscribe","id":"shown","payload":` + string(request) + `}`,
		`{"type":"subscribe","id":"after","payload":{"query":"{ __typename }"}}`,
	} {
		testkit.Must(t, socket.WriteMessage(websocket.TextMessage, []byte(message)))
	}
	await("complete")
	return func() jsontext.Value {
		// A delete also has extensions, which the page describes in words.
		var event struct {
			Data   jsontext.Value `json:"data"`
			Errors jsontext.Value `json:"errors,omitzero"`
		}
		testkit.Must(t, json.Unmarshal(await("next"), &event))
		answer, err := json.Marshal(event)
		testkit.Must(t, err)
		return answer
	}
}
