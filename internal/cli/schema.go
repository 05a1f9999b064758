package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"endorsed/internal/app"
	"endorsed/internal/graphql"
)

func schemaVerb() *cobra.Command {
	var s catalogSettings
	verb := &cobra.Command{
		Use:     "schema",
		Short:   "Print the GraphQL schema",
		Example: "  endorsed schema > schema.graphql\n  endorsed schema --apps none --lexicons ./lexicons",
		Args:    cobra.NoArgs,
		RunE: func(verb *cobra.Command, _ []string) error {
			selection, err := s.selection()
			if err != nil {
				return err
			}
			schema, err := graphql.Schema(selection.Catalog, app.Extensions(selection.Apps))
			if err == nil {
				_, err = fmt.Fprint(verb.OutOrStdout(), schema.SDL)
			}
			return err
		},
	}
	s.flags(verb.Flags())
	return verb
}
