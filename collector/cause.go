package collector

import (
	"errors"
	"fmt"
	"strings"

	"endorsed/internal/base/skip"
)

// Why a frame gives no event.
var (
	errLongLine       = fmt.Errorf("longer than %d bytes", maxFrame)
	errMalformed      = errors.New("not an event")
	errNoAccount      = errors.New("a frame names no account")
	errOtherWire      = errors.New("it is of another Jetstream version than the URL's path")
	errUnknownMessage = errors.New("a message of an unknown type")
	errOutdated       = errors.New("OutdatedCursor")
)

// A complaint is a server's own word on why it refuses or ends a connection.
type complaint struct{ name, message string }

func (c complaint) Error() string {
	return fmt.Sprintf("the host sent the error %.100q: %.200q", c.name, c.message)
}

// malformed blames the host for an error from a parser, if there is one.
func malformed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", errMalformed, err)
}

// causeOf names the kind of an error from a decoder.
func causeOf(err error) skip.Cause {
	switch {
	case errors.Is(err, errLongLine):
		return oversizedFrame
	case errors.Is(err, errMalformed):
		return malformedFrame
	case errors.Is(err, errUnknownMessage):
		return unknownMessage
	}
	return invalidEvent
}

// isGarbled reports whether a decoder's error is the host's doing. What an author can
// cause is not, such as a record that nests too deep, for which the library has no named error.
func isGarbled(err error) bool {
	return errors.Is(err, errNoAccount) || errors.Is(err, errMalformed) && !strings.Contains(err.Error(), "exceeded max depth")
}
