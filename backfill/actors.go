package backfill

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"

	"endorsed/internal/base/bom"
)

var (
	newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	commas   = strings.NewReplacer(";", ",", "\t", ",")
	comment  = regexp.MustCompile("^(#|//|```)")
	bullet   = regexp.MustCompile(`(?m)^ *([-*•]|\d+[.)]) +`)
	// A cell that starts like this is meant as an account, so it must be one.
	marked = regexp.MustCompile(`(?i)^(?:(?:@|at://|(?:https?://)?(?:www\.)?bsky\.app/profile/)([^/?#]*)|(did:.*))`)
	// The headings of an account column, best first.
	headings = []*regexp.Regexp{
		regexp.MustCompile(`(?i)^(\w+[ _-])?dids?$`),
		regexp.MustCompile(`(?i)^(\w+[ _-])?(handle|actor|identifier)s?$`),
	}
)

// ParseActors reads one account from each word, in any form that ReadActors takes.
func ParseActors(words []string) ([]syntax.AtIdentifier, error) {
	actors := make([]syntax.AtIdentifier, len(words))
	for i, word := range words {
		var err error
		actors[i], err = parseAccount(strings.TrimSpace(word))
		if err != nil || actors[i] == "" {
			return nil, fmt.Errorf("%.100q is neither a DID nor a handle", word)
		}
	}
	return actors, nil
}

// ReadActors reads a list of DIDs, handles, @handles, AT-URIs and bsky.app
// profile links. It may be plain text, a JSON array of strings or a
// spreadsheet's export, with a title, a header, bullets, comments and other
// columns. Under a header that has a "did" or "handle" column, only that is
// read. Each account is returned once. An error names the line.
func ReadActors(r io.Reader) ([]syntax.AtIdentifier, error) {
	text, err := io.ReadAll(bom.NewReader(r))
	if err != nil {
		return nil, err
	}
	// Joined or twice-saved files have further byte order marks, and one would make a first account pass for a title.
	text = bytes.ReplaceAll(text, []byte("\ufeff"), nil)
	var words []string
	var actors []syntax.AtIdentifier
	err = json.Unmarshal(text, &words)
	if err == nil && words != nil {
		actors, err = ParseActors(words)
	} else {
		actors, err = readRows(rowsOf(bullet.ReplaceAllString(newlines.Replace(string(text)), "")))
	}
	seen := map[syntax.AtIdentifier]bool{}
	return slices.DeleteFunc(actors, func(actor syntax.AtIdentifier) bool {
		repeated := seen[actor]
		seen[actor] = true
		return repeated
	}), err
}

func readRows(rows *csv.Reader) ([]syntax.AtIdentifier, error) {
	var (
		actors  []syntax.AtIdentifier
		columns []int
		title   error // the first line above the accounts, in case none follows
	)
	for {
		row, err := rows.Read()
		switch {
		case errors.Is(err, io.EOF) && len(actors) == 0:
			return nil, title
		case errors.Is(err, io.EOF):
			return actors, nil
		case err != nil:
			return nil, err
		}
		row = withoutComment(row)
		if strings.Join(row, "") == "" {
			continue
		}
		if isHeader(row) {
			columns, title = accountColumns(row), nil
			continue
		}
		found, err := accountsIn(row, columns)
		line, _ := rows.FieldPos(0)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		if len(found) == 0 {
			err := fmt.Errorf("line %d: no DID or handle in %.80q; put # before a line to skip it", line, strings.Join(row, ","))
			if len(actors) > 0 || columns != nil {
				return nil, err
			} else if title == nil {
				title = err
			}
		}
		actors = append(actors, found...)
	}
}

// rowsOf splits cells as the header does, so that columns stay in line. Without
// a header of several columns, any of the usual separators will do.
func rowsOf(text string) *csv.Reader {
	var separator rune
	for line := range strings.Lines(text) {
		cells := withoutComment(strings.Split(commas.Replace(strings.ReplaceAll(line, `"`, "")), ","))
		if at := strings.IndexAny(line, ",;\t"); at >= 0 && isHeader(cells) {
			separator = rune(line[at])
			break
		}
	}
	if separator == 0 {
		separator, text = ',', commas.Replace(text)
	}
	rows := csv.NewReader(strings.NewReader(text))
	rows.Comma, rows.Comment, rows.FieldsPerRecord, rows.TrimLeadingSpace = separator, '#', -1, separator != '\t'
	return rows
}

// withoutComment trims the cells. A comment starts only in the first, since a
// later one may hold any text.
func withoutComment(row []string) []string {
	for i, cell := range row {
		words := strings.Fields(cell)
		if at := slices.IndexFunc(words, comment.MatchString); i == 0 && at >= 0 {
			return []string{strings.Join(words[:at], " ")}
		}
		row[i] = strings.Join(words, " ")
	}
	return row
}

func isHeader(row []string) bool {
	return accountColumns(row) != nil && !slices.ContainsFunc(row, func(cell string) bool {
		account, err := parseAccount(cell)
		return account != "" || err != nil
	})
}

func accountColumns(header []string) (columns []int) {
	for _, heading := range headings {
		if i := slices.IndexFunc(header, heading.MatchString); i >= 0 {
			columns = append(columns, i)
		}
	}
	return columns
}

// accountsIn reads the first of the columns that is filled in. Without columns,
// a row of nothing but accounts is a list, and any other row describes one account.
func accountsIn(row []string, columns []int) ([]syntax.AtIdentifier, error) {
	if columns != nil {
		at := slices.IndexFunc(columns, func(i int) bool { return i < len(row) && row[i] != "" })
		if at < 0 {
			return nil, nil
		}
		row = row[columns[at]:][:1]
	}
	var accounts []syntax.AtIdentifier
	described := false
	for _, cell := range row {
		for word := range strings.FieldsSeq(cell) {
			account, err := parseAccount(word)
			if err != nil {
				return nil, err
			}
			if account == "" {
				described = true
				break
			}
			accounts = append(accounts, account)
		}
	}
	if !described || len(accounts) == 0 {
		return accounts, nil
	}
	if slices.ContainsFunc(accounts, syntax.AtIdentifier.IsDID) {
		accounts = slices.DeleteFunc(accounts, syntax.AtIdentifier.IsHandle)
	}
	accounts = slices.Compact(accounts)
	if len(accounts) > 1 {
		return nil, fmt.Errorf(`either %s or %s could be the account; add a header line that calls its column "did" or "handle"`, accounts[0], accounts[1])
	}
	return accounts, nil
}

// parseAccount returns nothing for a word that does not try to be an account.
func parseAccount(word string) (syntax.AtIdentifier, error) {
	// Handles and both kinds of DID that can be resolved are lower case, but for a port's colon.
	name := strings.ReplaceAll(strings.ToLower(strings.Trim(word, "'`‘’“”<>[]")), "%3a", "%3A")
	match := marked.FindStringSubmatch(name)
	if match != nil {
		name = match[1] + match[2]
	}
	account, err := syntax.ParseAtIdentifier(name)
	if err != nil && match != nil {
		return "", fmt.Errorf("%.80q is not a valid DID or handle", word)
	}
	return account, nil
}
