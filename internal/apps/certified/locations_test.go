package certified_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"endorsed/internal/testing/simnet"
	. "endorsed/internal/testing/world"
)

const location = "app.certified.location"

// putLocation writes a point as certified-app does, but for the fields given.
func putLocation(w *World, rkey string, fields Object) string {
	body := Object{
		"lpVersion": "v0.1.0", "srs": "urn:ogc:def:crs:EPSG::4326", "locationType": "coordinate-decimal",
		"location": inline("-16.5,145.75"),
	}
	maps.Copy(body, fields)
	return w.Put(Alder, location, rkey, body).URI
}

func inline(text string) Object { return Object{"$type": location + "#string", "string": text} }

func TestALocationIsServedInEachOfItsForms(t *testing.T) {
	t.Parallel()
	w := NewWorld(t, 0)
	const shape = "https://fern.example/reef.geojson"
	file := simnet.CID([]byte("a shape"))
	blob := Object{"$type": "blob", "ref": Object{"$link": file}, "mimeType": "application/geo+json", "size": 7}
	// This is longer than the published lexicon allows, but a part of it would be no shape at all.
	polygon := `{"type":"Polygon","coordinates":[[` + strings.Repeat("[145.75,-16.5],", 800) + `[145.75,-16.5]]]}`
	for _, test := range []struct {
		written any
		want    string
	}{
		{inline("-16.5,145.75"), `{"string":"-16.5,145.75"}`},
		{inline(polygon), fmt.Sprintf(`{"string":%q}`, polygon)},
		{"AU", `{"string":"AU"}`},
		{Object{"string": "AU"}, `{"string":"AU"}`},
		{Object{"$type": "org.hypercerts.defs#uri", "uri": shape}, `{"uri":"` + shape + `"}`},
		{Object{"$type": "org.hypercerts.defs#smallBlob", "blob": blob}, `{"blob":{"ref":"` + file + `"}}`},
		{Object{"$type": "com.example.grid", "cell": 7}, `{}`},
		{nil, ``},
	} {
		uri := putLocation(w, "1", Object{"location": test.written})
		w.Flush()
		page := ask(w, `{ page: appCertifiedLocation(where: {uri: {in: ["`+uri+`"]}}) { edges { node { location {
			... on AppCertifiedLocationString { string }
			... on OrgHypercertsDefsUri { uri }
			... on OrgHypercertsDefsSmallBlob { blob { ref } }
		} } } } }`)
		Same(t, fmt.Sprintf("%.80v", test.written), page.Get("page.edges.0.node.location").Raw, test.want)
	}
}

func TestRecordsJoinTheirLocations(t *testing.T) {
	t.Parallel()
	w := NewWorld(t, 0)
	bay, cape := putLocation(w, "1", Object{"name": "Bay"}), putLocation(w, "2", Object{"name": "Cape"})
	w.Put(Birch, Activity, "1", Object{"locations": []Object{Ref(cape), Ref(URIOf(Alder, location, "absent")), Ref(bay)}})
	w.Put(Birch, Project, "1", Object{"location": Ref(bay)})
	w.Put(Cedar, Organization, "self", Object{"location": Ref(cape)})
	w.Flush()
	data := ask(w, `{
		activities: orgHypercertsClaimActivity { edges { node { locations { ...place } } } }
		projects: orgHypercertsCollection { edges { node { location { ...place } } } }
		organizations: appCertifiedActorOrganization { edges { node { location { ...place } } } }
		bay: appCertifiedLocationByUri(uri: "`+bay+`") { _backlinks { totalCount authorCount } }
	} fragment place on ComAtprotoRepoStrongRef { record { ... on AppCertifiedLocation { name } } }`)
	for path, want := range map[string]string{
		"activities.edges.0.node.locations.#.record": `[{"name":"Cape"},null,{"name":"Bay"}]`,
		"projects.edges.0.node.location.record":      `{"name":"Bay"}`,
		"organizations.edges.0.node.location.record": `{"name":"Cape"}`,
		"bay._backlinks": `{"totalCount":2,"authorCount":1}`,
	} {
		Same(t, path, data.Get(path).Raw, want)
	}
}
