package api

import (
	"net/http"

	"github.com/99designs/gqlgen/graphql/playground"
	"github.com/labstack/echo/v4"

	"endorsed/internal/web/pages"
	"endorsed/internal/web/reply"
)

func page(name string) echo.HandlerFunc {
	return func(c echo.Context) error { return sendFile(c, name) }
}

func asset(c echo.Context) error { return sendFile(c, c.Param("name")) }

// toExplorer is relative, as the pages' own links are, so that it holds under a proxy's prefix.
func toExplorer(c echo.Context) error { return c.Redirect(http.StatusMovedPermanently, "../explorer") }

func graphiQL(c echo.Context) error {
	c.Response().Header().Set(echo.HeaderContentSecurityPolicy, pages.GraphiQLPolicy)
	return echo.WrapHandler(playground.Handler("GraphiQL · endorsed", "/graphql"))(c)
}

func sendFile(c echo.Context, name string) error {
	body, mediaType, found := pages.File(name)
	if !found {
		return echo.ErrNotFound
	}
	c.Response().Header().Set(echo.HeaderContentSecurityPolicy, pages.Policy)
	return reply.Tagged(c, mediaType, body)
}
