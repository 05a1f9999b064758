package backfill

import (
	"cmp"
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
	invisible = regexp.MustCompile(`\p{Cf}`) // such marks come with copied handles and joined files
	newlines  = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	bullet    = regexp.MustCompile(`(?m)^ *([-*•]|\d+[.)]) +`)
	// "#,did", "#1 fern.example" and "#general,fern.example" are rows.
	comment = regexp.MustCompile("(?m)^[ \t]*(#+ |#[^\\d,;\t\n][^,;\t\n]*$|//|```)")
	heading = regexp.MustCompile(`(?i)^\s*(?:(\w+)[ _-])?(did|handle|actor|identifier)s?\s*$`)
	link    = regexp.MustCompile(`^(?:@|at://|(?:https?://)?(?:www\.)?bsky\.app/profile/)([^/?#]*).*`)
	// A line with any of this may name an account, so it is neither a title nor a header.
	accountLike = regexp.MustCompile(`(?i)did:|@|\S\.\pL`)
)

// ParseActors reads one account from each word, in any form that ReadActors takes.
func ParseActors(words []string) (actors []syntax.AtIdentifier, err error) {
	for _, word := range words {
		actor := parseAccount(word)
		if actor == "" {
			return nil, fmt.Errorf("%.100q is neither a DID nor a handle", word)
		}
		actors = append(actors, actor)
	}
	return actors, nil
}

// ReadActors reads DIDs, handles, @handles, AT-URIs and bsky.app profile links from plain text,
// a JSON array of strings or a spreadsheet's export. Every line but a comment, a header and the
// titles on top gives an account, or an error that names it, so nobody is left out in silence. Under
// a header, only the column of DIDs or handles is read. Each account is returned once.
func ReadActors(r io.Reader) (actors []syntax.AtIdentifier, err error) {
	text, err := io.ReadAll(bom.NewReader(r))
	if err != nil {
		return nil, err
	}
	text = invisible.ReplaceAll(text, nil)
	var words []string
	if json.Unmarshal(text, &words) == nil && words != nil {
		actors, err = ParseActors(words)
	} else {
		actors, err = readRows(rowsOf(bullet.ReplaceAllString(newlines.Replace(string(text)), "")))
	}
	seen := map[syntax.AtIdentifier]int{}
	return slices.DeleteFunc(actors, func(actor syntax.AtIdentifier) bool {
		seen[actor]++
		return seen[actor] > 1
	}), err
}

// rowsOf splits cells as the header does, so that columns stay in line. Without
// a header of several columns, any of the usual separators will do.
func rowsOf(text string) *csv.Reader {
	const skip = '\x1f' // comments are marked, not removed, as a line of a quoted cell may look like one
	text = comment.ReplaceAllString(text, string(skip)+"$0")
	rows := csv.NewReader(strings.NewReader(strings.NewReplacer(";", ",", "\t", ",").Replace(text)))
	for line := range strings.Lines(strings.ReplaceAll(text, `"`, "")) {
		at := strings.IndexAny(line, ",;\t")
		if at >= 0 && line[0] != skip && isHeader(strings.Split(line, line[at:at+1])) {
			rows = csv.NewReader(strings.NewReader(text))
			rows.Comma = rune(line[at])
			break
		}
	}
	rows.Comment, rows.FieldsPerRecord, rows.TrimLeadingSpace = skip, -1, rows.Comma != '\t'
	return rows
}

func readRows(rows *csv.Reader) (actors []syntax.AtIdentifier, title error) {
	var others []bool
	exact := true
	for {
		row, err := rows.Read()
		var found []syntax.AtIdentifier
		switch {
		case errors.Is(err, io.EOF):
			return actors, title // a file of titles alone is a mistake
		case err != nil:
			return nil, err
		case strings.TrimSpace(strings.Join(row, "")) == "":
			continue
		case isHeader(row):
			others, exact, err = otherColumns(row)
		case strings.HasPrefix(row[0], "#") && !slices.ContainsFunc(row, accountLike.MatchString):
			continue
		default:
			found, err = accountsIn(row, others, exact)
		}
		if err != nil {
			line, _ := rows.FieldPos(0)
			err = fmt.Errorf(`line %d: %w in %.80q; put @ before a handle, "did" or "handle" above the column, or "# " before a line to skip it`,
				line, err, strings.Join(row, ","))
			if actors != nil || others != nil || slices.ContainsFunc(row, accountLike.MatchString) {
				return nil, err
			}
			err = cmp.Or(title, err)
		}
		actors, title = append(actors, found...), err
	}
}

func isHeader(row []string) bool {
	return slices.ContainsFunc(row, heading.MatchString) && !slices.ContainsFunc(row, accountLike.MatchString)
}

// otherColumns marks those that do not name the account. "member_did" does, unless a heading is exact.
func otherColumns(header []string) (others []bool, exact bool, err error) {
	owners := map[string]bool{}
	for _, cell := range header {
		if match := heading.FindStringSubmatch(strings.ToLower(cell)); match != nil {
			owners[match[1]] = true
		}
	}
	if len(owners) > 1 && !owners[""] {
		err = errors.New("no heading is exact, and several could be meant")
	}
	for _, cell := range header {
		match := heading.FindStringSubmatch(cell)
		others = append(others, match == nil || owners[""] && match[1] != "")
	}
	return others, owners[""], err
}

// accountsIn takes a row of nothing but accounts as a list. Any other, or one under a header, describes one account.
func accountsIn(row []string, others []bool, exact bool) (accounts []syntax.AtIdentifier, err error) {
	described, sure := others != nil, false
cells:
	for column, cell := range row {
		for i, word := range strings.Fields(cell) {
			switch account := parseAccount(word); {
			case accounts != nil && comment.MatchString(word+" "):
				break cells
			case !exact && account.IsDID() && column < len(others) && others[column]:
				return nil, fmt.Errorf("no heading is exact, and %s could be the account", account)
			case account == "" || column < len(others) && others[column]:
				described = true
			default:
				// In a sentence, a bare name may as well be a website or a file.
				accounts, sure = append(accounts, account), sure || i == 0 || strings.ContainsAny(word, "@:/")
			}
		}
	}
	if described && slices.ContainsFunc(accounts, syntax.AtIdentifier.IsDID) {
		accounts = slices.DeleteFunc(accounts, syntax.AtIdentifier.IsHandle)
	}
	accounts = slices.Compact(accounts)
	if described && len(accounts) > 1 {
		return nil, fmt.Errorf("either %s or %s could be the account", accounts[0], accounts[1])
	} else if !sure {
		return nil, errors.New("no DID or handle")
	}
	return accounts, nil
}

// parseAccount returns nothing for a word that is no account.
func parseAccount(word string) syntax.AtIdentifier {
	// Handles and both kinds of DID that can be resolved are lower case, but for a port's colon.
	name := strings.ReplaceAll(strings.ToLower(strings.Trim(strings.TrimSpace(word), "'`‘’“”<>[]()")), "%3a", "%3A")
	account, _ := syntax.ParseAtIdentifier(link.ReplaceAllString(name, "$1"))
	return account
}
