package browser_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"endorsed/internal/testing/testkit"
)

// An overtaken exchange is one on a busy machine: a read past the end of the request's body runs only once the answer has begun.
type overtaken struct {
	http.ResponseWriter
	io.ReadCloser
	ended    bool
	begin    sync.Once
	answered chan struct{}
}

func (o *overtaken) Read(p []byte) (int, error) {
	if o.ended {
		<-o.answered
	}
	n, err := o.ReadCloser.Read(p)
	o.ended = errors.Is(err, io.EOF)
	return n, err
}

func (o *overtaken) Write(p []byte) (int, error) {
	defer o.begin.Do(func() {
		_ = http.NewResponseController(o.ResponseWriter).Flush()
		close(o.answered)
		time.Sleep(100 * time.Millisecond) // for that read to do its harm
	})
	return o.ResponseWriter.Write(p)
}

func TestTheProxyPassesOnAWholeAnswerThatOvertakesItsRequest(t *testing.T) {
	proxy := proxyTo(t, serveExample(t))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		exchange := &overtaken{ResponseWriter: w, ReadCloser: r.Body, answered: make(chan struct{})}
		r.Body = exchange
		proxy.ServeHTTP(exchange, r)
	}))
	defer server.Close()

	const large = `{"query":"{__schema{types{name description fields{name description}}}}"}`
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL+"/graphql", strings.NewReader(large))
	testkit.Must(t, err)
	response, err := server.Client().Do(request)
	testkit.Must(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	testkit.Must(t, err)
	testkit.Equal(t, "a whole answer", gjson.ValidBytes(answer), true)
}
