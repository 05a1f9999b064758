package cli

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	"endorsed/backfill"
)

// An allowance is the flag that says how many repos may fail in a run that succeeds.
type allowance struct {
	text    string
	most    float64
	percent bool
}

var countOrPercentage = regexp.MustCompile(`^(\d+|\d*\.?\d+\s*%)$`)

func (a *allowance) Set(text string) error {
	text = strings.TrimSpace(text)
	number, percent := strings.CutSuffix(text, "%")
	most, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil || !countOrPercentage.MatchString(text) || percent && most > 100 {
		return errors.New("give a count of repos such as 3, or a percentage up to 100 such as 5% or 0.5%")
	}
	*a = allowance{text, most, percent}
	return nil
}

func (a *allowance) String() string { return a.text }

func (*allowance) Type() string { return "count or percentage" }

func (a *allowance) covers(r backfill.Report) bool {
	switch {
	case r.SearchFailed():
		return false
	case a.percent && r.Failed > 0:
		// One division rounds as the parser did, so a share exactly at the limit passes.
		return float64(100*r.Failed)/float64(r.Repos) <= a.most
	}
	return float64(r.Failed) <= a.most
}
