package api

import (
	"github.com/labstack/echo/v4"

	"endorsed/internal/web/pages"
	"endorsed/internal/web/reply"
)

func page(name string) echo.HandlerFunc {
	return func(c echo.Context) error { return sendFile(c, name) }
}

func asset(c echo.Context) error { return sendFile(c, c.Param("name")) }

func sendFile(c echo.Context, name string) error {
	body, mediaType, found := pages.File(name)
	if !found {
		return echo.ErrNotFound
	}
	c.Response().Header().Set(echo.HeaderContentSecurityPolicy, pages.Policy)
	return reply.Tagged(c, mediaType, body)
}
