package api

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"endorsed/internal/web/pages"
	"endorsed/internal/web/reply"
)

func page(name string) echo.HandlerFunc {
	return func(c echo.Context) error { return sendFile(c, name) }
}

func asset(c echo.Context) error { return sendFile(c, c.Param("name")) }

func graphiQL(c echo.Context) error { return sendFile(c, "graphiql.html") }

// toExplorer is relative, as the pages' own links are, so that it works under a proxy's prefix.
func toExplorer(c echo.Context) error { return c.Redirect(http.StatusMovedPermanently, "../explorer") }

func sendFile(c echo.Context, name string) error {
	body, mediaType, policy := pages.File(name)
	if body == nil {
		return echo.ErrNotFound
	}
	c.Response().Header().Set(echo.HeaderContentSecurityPolicy, policy)
	return reply.Tagged(c, mediaType, body)
}
