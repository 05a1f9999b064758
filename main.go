// Command endorsed follows the AT Protocol network and keeps an exact index of
// endorsements, hypercerts and Semble's cards in Redis.
package main

import (
	"os"

	"endorsed/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
