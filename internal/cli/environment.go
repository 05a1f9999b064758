package cli

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// plainNames are the variables that platforms and consumers already set.
var plainNames = map[string]string{
	"redis-url":             "REDIS_URL",
	"bsky-profile-backfill": "BSKY_PROFILE_BACKFILL_ENABLED",
	"listen":                "PORT",
}

// readEnvironment sets each flag that the command line left alone.
func readEnvironment(flags *pflag.FlagSet) error {
	var errs []error
	typedDir := flags.Changed("data-dir")
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed || flag.Name == "help" || flag.Name == "version" {
			return
		}
		name := "ENDORSED_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value, set := os.LookupEnv(name)
		if plain := plainNames[flag.Name]; value == "" && os.Getenv(plain) != "" {
			name, value, set = plain, os.Getenv(plain), true
		}
		// An empty URL turns a service off. Any other empty variable is as good as unset.
		value = strings.TrimSpace(value)
		if !set || value == "" && !strings.HasSuffix(flag.Name, "-url") {
			return
		}
		if name == "PORT" {
			if _, err := strconv.ParseUint(value, 10, 16); err != nil {
				errs = append(errs, usage("PORT %q is not a port number", value))
			}
			value = ":" + value
		}
		err := flags.Set(flag.Name, value)
		if err != nil {
			errs = append(errs, usage("%s is not a valid %s for --%s", name, flag.Value.Type(), flag.Name))
		}
	})
	// A REDIS_URL left in the shell must not send an experiment to the real store.
	if redisURL, _ := flags.GetString("redis-url"); typedDir && redisURL != "" {
		errs = append(errs, usage("--data-dir and --redis-url (REDIS_URL) name two stores: drop --data-dir for Redis, or unset the URL for the embedded store"))
	}
	return errors.Join(errs...)
}
