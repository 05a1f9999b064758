package budget

import (
	"errors"
	"io"
	"net/http"
)

// firstBytes is the most that a body is given on the word of its Content-Length.
const firstBytes = 16 << 10

// ReadBody reads a request's body into buffer, which may be nil. Room is taken
// as the bytes come, so a client cannot hold it by announcing them.
// It may fail with ErrBusy, or past limit with an *http.MaxBytesError.
func ReadBody(w http.ResponseWriter, r *http.Request, limit int, buffer []byte) ([]byte, error) {
	source := http.MaxBytesReader(w, r.Body, int64(limit))
	body, err := read(r, source, limit, buffer[:0])
	if err == nil {
		return body, nil
	}
	Of(r.Context()).Shed()
	if !errors.Is(err, ErrBusy) {
		return nil, err
	}
	// Many clients read no answer until they have sent everything.
	_, err = io.Copy(io.Discard, source)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, err
	}
	return nil, ErrBusy
}

func read(r *http.Request, source io.Reader, limit int, body []byte) ([]byte, error) {
	most := limit + 1 // the last byte leaves room to learn of the end
	if r.ContentLength >= 0 {
		most = int(min(r.ContentLength, int64(limit))) + 1
	}
	for {
		if len(body) == cap(body) {
			size := max(min(max(2*len(body), firstBytes), most), len(body)+1)
			held := Of(r.Context()).Receive(r.Context(), size)
			if !held {
				return nil, ErrBusy
			}
			body = append(make([]byte, 0, size), body...)
		}
		n, err := source.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		if errors.Is(err, io.EOF) {
			return body, nil
		}
		if err != nil {
			return nil, err
		}
	}
}
