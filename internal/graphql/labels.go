package graphql

import (
	"slices"

	"endorsed/internal/graphql/engine"
	"endorsed/internal/index"
	"endorsed/internal/record"
	"endorsed/normalize"
)

// labelFilter is the input of where's externalLabels and authorLabels.
const labelFilter = "ExternalLabelWhereInput"

var activeOnly = engine.Declare("activeOnly: Boolean = true", "If false, a labeler's newest word counts even if it is a negation or has expired.")

func (b *Builder) defineLabels() {
	label := engine.Define[record.Label](b.Builder, "ExternalLabel", "A label from a labeler that this server follows.")
	label.Get("src: String!", "The labeler's DID.", func(l record.Label) engine.Value { return engine.String(string(l.Src)) })
	label.Get("uri: String!", "The DID or AT URI that is labelled.", func(l record.Label) engine.Value { return engine.String(l.URI) })
	label.Get("cid: String", "The version that is labelled, if the labeler named one.", func(l record.Label) engine.Value {
		return engine.Optional(l.CID)
	})
	label.Get("val: String!", "What the label says.", func(l record.Label) engine.Value { return engine.String(l.Val) })
	label.Get("cts: String!", "When the labeler made it, as written.", func(l record.Label) engine.Value { return engine.String(l.CTS) })
	label.Get("neg: Boolean!", "Whether it takes back an earlier label.", func(l record.Label) engine.Value { return engine.Bool(l.Neg) })
	label.Get("exp: String", "When it expires, if ever.", func(l record.Label) engine.Value {
		if l.Exp == 0 {
			return engine.Null
		}
		return engine.String(normalize.Timestamp(l.Exp))
	})
	label.Get("ver: Int", "Always null: the version is not kept.", func(record.Label) engine.Value { return engine.Null })

	const valuesDescription = "The distinct values of the labels that are in force on it."
	b.addCommon("labels: [String!]!", valuesDescription, func(call *engine.Call, e index.Entry) engine.Value {
		return call.Strings(e.AppendLabelValues(make([]string, 0, 4)))
	})
	arguments := []engine.Declaration{
		engine.Declare("sources: [String!]", "Only from these labelers. An empty list is no filter."),
		engine.Declare("values: [String!]", "Only with these values. An empty list is no filter."),
		activeOnly,
	}
	b.addCommon("externalLabels: [ExternalLabel!]!", "The labels on it, in full.", func(call *engine.Call, e index.Entry) engine.Value {
		return chosenLabels(call.Args, e.Snapshot().Labels(e, takesEnded(call.Args)))
	}, arguments...)
	b.Root("externalLabels: [ExternalLabel!]!", "The labels on some DIDs and AT-URIs.", b.labelsOnSubjects,
		append([]engine.Declaration{engine.Declare("subjects: [String!]!", "The DIDs and AT URIs to look up.")}, arguments...)...)

	b.Input("ExternalLabelPredicateInput", "Tests one label.",
		engine.Declare("src: "+stringFilter, "The labeler's DID."), engine.Declare("val: "+stringFilter, "What the label says."), activeOnly)
	b.Input(labelFilter, "Tests a set of labels.",
		engine.Declare("has: ExternalLabelPredicateInput", "Some label is like this."),
		engine.Declare("none: ExternalLabelPredicateInput", "No label is like this."))
}

func takesEnded(args engine.Args) bool { return args.Text("activeOnly") == "false" }

func (b *Builder) labelsOnSubjects(call *engine.Call) engine.Value {
	subjects := call.Args.Texts("subjects")
	if len(subjects) > maxValues {
		return engine.Fail(engine.Errorf(FilterTooLarge, "subjects takes at most %d values", maxValues))
	}
	if !call.Spend(ListCost) {
		return engine.Null
	}
	distinct := slices.Compact(slices.Sorted(slices.Values(subjects)))
	return chosenLabels(call.Args, Snapshot(call).LabelsOn(distinct, takesEnded(call.Args)))
}

// chosenLabels applies sources and values. An empty list is no filter.
func chosenLabels(args engine.Args, labels []record.Label) engine.Value {
	sources, values := args.Texts("sources"), args.Texts("values")
	if max(len(sources), len(values)) > maxValues {
		return engine.Fail(engine.Errorf(FilterTooLarge, "sources and values take at most %d values", maxValues))
	}
	lacks := func(list []string, text string) bool { return len(list) > 0 && !slices.Contains(list, text) }
	chosen := slices.DeleteFunc(labels, func(l record.Label) bool { return lacks(sources, string(l.Src)) || lacks(values, l.Val) })
	return engine.List(chosen, engine.Of[record.Label])
}

// labelTests reads the has and none of a labelFilter.
func (r *whereReader) labelTests(onAuthor bool, where engine.Args) (parts []index.Condition, err error) {
	for _, kind := range []string{"has", "none"} {
		if !where.Has(kind) {
			continue
		}
		predicate := where.Object(kind)
		test := &index.LabelTest{OnAuthor: onAuthor, Ended: takesEnded(predicate)}
		test.Source, err = r.tests("", input{}, predicate.Object("src"))
		if err != nil {
			return nil, err
		}
		test.Value, err = r.tests("", input{}, predicate.Object("val"))
		if err != nil {
			return nil, err
		}
		parts = append(parts, index.Condition{Label: test, Not: kind == "none"})
	}
	return parts, nil
}
