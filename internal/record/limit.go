package record

import (
	"errors"
	"time"
)

// A Limit is one on a single account. Its name is part of the stored format.
type Limit string

// The limits.
const (
	OverSize      Limit = "size"      // of its records in the store
	OverAllowance Limit = "allowance" // of the month's commands and traffic
)

// ErrOverAllowance is why a signed request is refused, or a repo is not read whole.
var ErrOverAllowance = errors.New("the account has used its share of the store's commands or traffic for this month")

// A Spending is what an account has cost the store in a calendar month.
type Spending struct {
	Month    int `json:"month"` // as in 202601
	Commands int `json:"commands"`
	Bytes    int `json:"bytes"`
}

// In returns s if it is of the month of a time, and otherwise nothing spent in that.
func (s Spending) In(t time.Time) Spending {
	if year, month, _ := t.UTC().Date(); s.Month != 100*year+int(month) {
		return Spending{Month: 100*year + int(month)}
	}
	return s
}

// Limited counts the accounts that the limits hold back.
type Limited struct {
	// Delayed have events that wait for a commit. The others have had records refused, or work put off.
	Delayed       int `json:"delayed"`
	OverSize      int `json:"overSize"`
	OverAllowance int `json:"overAllowance"`
}
