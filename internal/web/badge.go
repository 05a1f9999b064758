package web

import (
	"encoding/xml"
	"fmt"
	"strconv"
	"strings"
)

// textLength fits the words to their boxes, whatever font the reader has.
const badge = `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="20" role="img"><title>%[2]s: endorsed by %[3]s</title>` +
	`<clipPath id="c"><rect width="%[1]d" height="20" rx="3"/></clipPath>` +
	`<g clip-path="url(#c)"><rect width="80" height="20" fill="#444d49"/><rect x="80" width="%[1]d" height="20" fill="#17795a"/></g>` +
	`<g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">` +
	`<text x="6" y="14" textLength="68">endorsed by</text><text x="86" y="14" textLength="%[4]d">%[3]s</text></g></svg>` + "\n"

// Badge draws a subject's number of endorsers as SVG.
func Badge(subject string, count int) []byte {
	const widthOfRest, widthOfDigit = 92, 7
	var title strings.Builder
	_ = xml.EscapeText(&title, []byte(subject)) // it also replaces what XML cannot hold
	digits := strconv.Itoa(count)
	return fmt.Appendf(nil, badge, widthOfRest+widthOfDigit*len(digits), title.String(), digits, widthOfDigit*len(digits))
}
