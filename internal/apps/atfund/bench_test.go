package atfund_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/labstack/echo/v4"

	"endorsed/internal/app"
	"endorsed/internal/apps/atfund"
	"endorsed/internal/index"
	"endorsed/internal/node"
	"endorsed/internal/testing/nodetest"
	"endorsed/internal/testing/simnet"
	"endorsed/internal/testing/testkit"
	"endorsed/internal/testing/world"
)

// BenchmarkNetwork asks for the first page about the same follows in a small index and a large one.
// Everyone has five endorsements, two of them among 200 popular subjects.
func BenchmarkNetwork(b *testing.B) {
	const each, popular, batch = 5, 200, 10_000
	for _, endorsements := range []int{20_000, 400_000} {
		b.Run(fmt.Sprint("index=", endorsements), func(b *testing.B) {
			n := nodetest.Start(b, node.Config{})
			var frames [][]byte
			for i := range endorsements {
				subject := i / 3
				if i%each < 2 {
					subject = i * 7 / each % popular
				}
				body := fmt.Sprintf(`{"subject":%q}`, simnet.DID(subject))
				frames = append(frames, simnet.Create(world.Start.UnixMicro()+int64(i), simnet.DID(i/each), world.Fund, fmt.Sprint(i%each), body))
				if len(frames) == batch {
					n.Feed(frames...)
					frames = nil
				}
			}
			for merged := true; merged; { // or that work would be timed too
				merged = n.Index.Merge(b.Context(), index.Thoroughly)
			}
			routes, err := atfund.App().Routes(app.Host{Index: n.Index})
			testkit.Must(b, err)
			server := echo.New()
			for _, route := range routes {
				server.Add(route.Method, route.Path, route.Handle)
			}
			for _, follows := range []int{250, 2500} {
				b.Run(fmt.Sprint("follows=", follows), func(b *testing.B) { askNetwork(b, server, follows) })
			}
		})
	}
}

func askNetwork(b *testing.B, server http.Handler, follows int) {
	dids := make([]string, follows)
	for i := range dids {
		dids[i] = simnet.DID(i)
	}
	body := `{"follows":["` + strings.Join(dids, `","`) + `"]}`
	b.ReportAllocs()
	for b.Loop() {
		answer := httptest.NewRecorder()
		server.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/endorsements/network", strings.NewReader(body)))
		if answer.Code != http.StatusOK || !strings.Contains(answer.Body.String(), "endorsers") {
			b.Fatal(answer.Code, answer.Body)
		}
	}
}
