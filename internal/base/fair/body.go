package fair

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
)

// ReadBody reads a request's body, and holds its room until the request ends.
// It may fail with ErrBusy, or past limit with an *http.MaxBytesError.
func ReadBody(w http.ResponseWriter, r *http.Request, limit int) ([]byte, error) {
	size := limit
	if r.ContentLength >= 0 {
		size = int(min(r.ContentLength, int64(limit)))
	}
	body, give, err := Read(r.Context(), http.MaxBytesReader(w, r.Body, int64(limit)), size)
	hold(r.Context(), give)
	return body, err
}

// Read reads a source of at most size bytes. Unless they prove few, it takes room for them, which give returns.
func Read(ctx context.Context, source io.Reader, size int) (data []byte, give func(), err error) {
	buffer := bytes.NewBuffer(make([]byte, 0, min(size, small)+bytes.MinRead))
	if n, err := buffer.ReadFrom(io.LimitReader(source, small)); err != nil || n < small {
		return buffer.Bytes(), func() {}, err
	}
	give, err = Take(ctx, Uploads, size, true)
	if err != nil {
		_, unread := io.Copy(io.Discard, source) // many clients read no answer until they have sent everything
		return nil, give, cmp.Or(unread, err)
	}
	buffer.Grow(size - small + bytes.MinRead)
	_, err = buffer.ReadFrom(source)
	if err != nil {
		give()
	}
	return buffer.Bytes(), give, err
}
