package collector

import "fmt"

// maxRefused is how many refused labels in a row discredit a labeler that has sent a good one.
const maxRefused = 3

// A standing tells a labeler with a stray bad label from one that has no others.
type standing struct {
	trusted bool // it has sent a good label
	refused int  // since the last good one
	cause   error
}

func (s *standing) accept() { *s = standing{trusted: true} }

func (s *standing) refuse(cause error) {
	s.refused++
	s.cause = cause
}

// inDoubt reports whether a good label would change anything.
func (s *standing) inDoubt() bool { return !s.trusted || s.refused > 0 }

func (s *standing) fault() error {
	if s.refused == 0 || s.trusted && s.refused < maxRefused {
		return nil
	}
	return fmt.Errorf("its labels are refused, %d in a row: %w", s.refused, s.cause)
}
