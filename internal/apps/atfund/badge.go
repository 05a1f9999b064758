package atfund

import (
	"encoding/xml"
	"fmt"
	"strconv"
	"strings"

	"github.com/labstack/echo/v4"

	"endorsed/internal/index"
	"endorsed/internal/web/pages"
	"endorsed/internal/web/reply"
)

// textLength fits the words to their boxes, whatever font the reader has.
const badgeSVG = `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="20" role="img"><title>%[2]s: endorsed by %[3]s</title>` +
	`<clipPath id="c"><rect width="%[1]d" height="20" rx="3"/></clipPath>` +
	`<g clip-path="url(#c)"><rect width="80" height="20" fill="#444d49"/><rect x="80" width="%[1]d" height="20" fill="#17795a"/></g>` +
	`<g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">` +
	`<text x="6" y="14" textLength="68">endorsed by</text><text x="86" y="14" textLength="%[4]d">%[3]s</text></g></svg>` + "\n"

func (r *request) badge() error {
	if err := r.prepare(); err != nil {
		return err
	}
	return r.answer("image/svg+xml", func(*index.Snapshot) ([]byte, error) {
		counted, err := r.readEndorsers(0)
		if err != nil || r.lacking != nil {
			return nil, err
		}
		header := r.Response().Header()
		header.Set(echo.HeaderCacheControl, "public, max-age=60")
		header.Set(echo.HeaderContentSecurityPolicy, pages.Policy)
		return drawBadge(counted, header.Get(reply.CompleteHeader) == "true"), nil
	})
}

func drawBadge(counted endorsersPage, complete bool) []byte {
	const widthOfRest, widthOfLetter = 92, 7
	var title strings.Builder
	_ = xml.EscapeText(&title, []byte(counted.Subject)) // it also replaces what XML cannot hold
	text := strconv.Itoa(counted.Count)
	if !complete {
		text += "+"
	}
	if counted.NetworkCount != nil {
		text += fmt.Sprintf(" (%d followed)", *counted.NetworkCount)
	}
	return fmt.Appendf(nil, badgeSVG, widthOfRest+widthOfLetter*len(text), title.String(), text, widthOfLetter*len(text))
}
