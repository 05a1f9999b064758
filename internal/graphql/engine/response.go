package engine

import (
	"cmp"
	"mime"
	"net/http"
	"strconv"
	"strings"

	"endorsed/internal/base/fair"
)

// The media types of an answer. Under the second, which is GraphQL over HTTP's own,
// the status is 200 exactly when the operation ran.
const (
	plainJSON       = "application/json"
	graphQLResponse = "application/graphql-response+json"
)

// negotiate picks graphQLResponse only for a client that names it, and does not prefer plainJSON.
func negotiate(r *http.Request) string {
	weights := map[string]float64{}
	for accepted := range strings.SplitSeq(strings.Join(r.Header.Values("Accept"), ","), ",") {
		mediaType, params, _ := mime.ParseMediaType(accepted)
		if mediaType == plainJSON || mediaType == graphQLResponse {
			weights[mediaType], _ = strconv.ParseFloat(cmp.Or(params["q"], "1"), 64)
		}
	}
	if weight := weights[graphQLResponse]; weight > 0 && weight >= weights[plainJSON] {
		return graphQLResponse
	}
	return plainJSON
}

// errorStatuses returns the status of an operation that could not run, and of one that ran and met errors.
func (e *Endpoint) errorStatuses(mediaType string) (invalid, failed int) {
	if mediaType == graphQLResponse {
		return http.StatusBadRequest, http.StatusOK
	}
	status := cmp.Or(e.ErrorStatus, http.StatusOK)
	return status, status
}

// Refuse answers with errors and no data.
func Refuse(w http.ResponseWriter, r *http.Request, status int, errs ...*Error) {
	send(w, negotiate(r), status, encodeRefusal(errs))
}

func encodeRefusal(errs []*Error) []byte { return append(appendErrors([]byte{'{'}, errs), '}') }

func send(w http.ResponseWriter, mediaType string, status int, body []byte) {
	if status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", fair.RetryAfter)
	}
	w.Header().Add("Vary", "Accept")
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body)
}
