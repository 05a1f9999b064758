package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"endorsed/internal/graphql"
)

func schemaVerb() *cobra.Command {
	var s catalogSettings
	verb := &cobra.Command{
		Use:     "schema",
		Short:   "Print the GraphQL schema",
		Example: "  endorsed schema > schema.graphql\n  endorsed schema --lexicons ./lexicons",
		Args:    cobra.NoArgs,
		RunE: func(verb *cobra.Command, _ []string) error {
			catalog, err := s.catalog()
			if err != nil {
				return err
			}
			sdl, err := graphql.SDL(catalog)
			if err == nil {
				_, err = fmt.Fprint(verb.OutOrStdout(), sdl)
			}
			return err
		},
	}
	s.flags(verb.Flags())
	return verb
}
