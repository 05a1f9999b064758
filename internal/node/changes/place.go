package changes

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"

	"endorsed/internal/record"
)

// A Cursor is a point in the feed: after a whole commit, or after some of its steps.
type Cursor struct {
	commit record.Position
	steps  int // zero for all of them
	// walk, if it has begun, is how far the last of those steps has come. After a whole commit it is a snapshot's.
	walk walk
}

// A walk goes through records by their depth, and then by key.
type walk struct {
	begun bool
	depth int
	after string
}

// Beyond reports whether p is in a later commit than another place.
func (p Cursor) Beyond(other Cursor) bool { return p.commit.Offset > other.commit.Offset }

// InSnapshot reports whether a snapshot has yet to end.
func (p Cursor) InSnapshot() bool { return p.walk.begun && p.steps == 0 }

func (p Cursor) String() string {
	text := p.commit.String()
	if p.steps > 0 {
		text += "." + strconv.Itoa(p.steps)
	}
	if p.walk.begun {
		text += "~" + strconv.Itoa(p.walk.depth) + "~" + base64.RawURLEncoding.EncodeToString([]byte(p.walk.after))
	}
	return text
}

// ParseCursor reverses String.
func ParseCursor(text string) (Cursor, error) {
	inLog, inWalk, walking := strings.Cut(text, "~")
	position, count, partial := strings.Cut(inLog, ".")
	commit, err := record.ParsePosition(position)
	steps, _ := strconv.ParseUint(count, 10, 31)
	walk := parseWalk(inWalk)
	if err != nil || partial && steps == 0 || walking != walk.begun {
		return Cursor{}, fmt.Errorf("%.60q is not an event ID of this feed", text)
	}
	return Cursor{commit, int(steps), walk}, nil
}

// parseWalk returns the zero walk for any text that is not one.
func parseWalk(text string) walk {
	number, encoded, _ := strings.Cut(text, "~")
	depth, errDepth := strconv.ParseUint(number, 10, 8)
	after, errAfter := base64.RawURLEncoding.DecodeString(encoded)
	_, errURI := record.ParseRef(string(after))
	if errDepth != nil || depth > maxDepth || errAfter != nil || encoded != "" && errURI != nil {
		return walk{}
	}
	return walk{true, int(depth), string(after)}
}
