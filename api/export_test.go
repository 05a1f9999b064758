package api

import "github.com/labstack/echo/v4"

// Routes lists what a server registers.
func Routes(config Config) ([]*echo.Route, error) {
	e, err := (&server{Config: config}).routes()
	if err != nil {
		return nil, err
	}
	return e.Routes(), nil
}
