package api

import (
	"github.com/labstack/echo/v4"

	"endorsed/internal/web"
)

func (s *server) badge(c echo.Context) error {
	subject, err := subjectParam(c)
	if err != nil {
		return err
	}
	c.Response().Header().Set(echo.HeaderCacheControl, "public, max-age=60")
	c.Response().Header().Set(echo.HeaderContentSecurityPolicy, web.Policy)
	return tagged(c, "image/svg+xml", web.Badge(subject, s.Node.Tally([]string{subject}, nil, "", 0).Count))
}

func page(name string) echo.HandlerFunc {
	return func(c echo.Context) error { return sendFile(c, name) }
}

func asset(c echo.Context) error { return sendFile(c, c.Param("name")) }

func sendFile(c echo.Context, name string) error {
	body, mediaType, found := web.File(name)
	if !found {
		return echo.ErrNotFound
	}
	c.Response().Header().Set(echo.HeaderContentSecurityPolicy, web.Policy)
	return tagged(c, mediaType, body)
}
