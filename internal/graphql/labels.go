package graphql

import (
	"slices"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/record"
)

func (b *Builder) defineLabels() {
	label := engine.Define[record.Label](b.Builder, "ExternalLabel", "A label in force, from a labeler that this server follows.")
	label.Get("src: String!", "", func(l record.Label) engine.Value { return engine.String(string(l.Src)) })
	label.Get("uri: String!", "", func(l record.Label) engine.Value { return engine.String(l.URI) })
	label.Get("cid: String", "", func(l record.Label) engine.Value { return engine.Optional(l.CID) })
	label.Get("val: String!", "", func(l record.Label) engine.Value { return engine.String(l.Val) })
	label.Get("cts: String!", "", func(l record.Label) engine.Value { return engine.String(l.CTS) })
}

func (c *Collection) addLabels() {
	c.Add("labels: [String!]!", "", func(e index.Entry) engine.Value {
		distinct := slices.CompactFunc(c.index.Labels(e), func(a, b record.Label) bool { return a.Val == b.Val })
		return engine.List(distinct, func(label record.Label) engine.Value { return engine.String(label.Val) })
	})
	c.Add("externalLabels: [ExternalLabel!]!", "", func(e index.Entry) engine.Value {
		return engine.List(c.index.Labels(e), engine.Of[record.Label])
	})
}
