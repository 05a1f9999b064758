package atfund_test

import (
	"testing"

	. "endorsed/internal/testing/querytest"
)

func TestEndorsedSubjects(t *testing.T) {
	r := Start(t)
	r.Put(Ana, "fund.at.endorse", "k", `"uri":"https://Fern.Example/about"`)
	r.Put(Bo, "fund.at.graph.endorse", "k", `"subject":"Fern.example."`)
	r.Put(Cy, "app.certified.temp.graph.endorsement", "k", `"subject":{"did":"@ana"}`)
	r.Ask(`{
		fundAtEndorse(where: {endorsedSubject: {eq: "FERN.example"}}) { edges { node { uri subject endorsedSubject } } }
		fundAtGraphEndorse { edges { node { subject endorsedSubject } } }
		appCertifiedTempGraphEndorsement(where: {subject: {eq: "@ana"}}) { edges { node { subject { did } } } }
	}`, nil).Has("@values.#.edges.0.node", `[
		{"uri":"at://@ana/fund.at.endorse/k","subject":"https://Fern.Example/about","endorsedSubject":"fern.example"},
		{"subject":"Fern.example.","endorsedSubject":"fern.example"}, {"subject":{"did":"@ana"}}]`)
}
