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

// local annotates a flag that has no effect when --url hands the job to a daemon.
const local = "local"

func isLocal(flag *pflag.Flag) bool { return flag.Annotations[local] != nil }

// readEnvironment sets each flag that the command line left alone.
func readEnvironment(flags *pflag.FlagSet) error {
	var errs []error
	typedDir, typedURL := flags.Changed("data-dir"), flags.Changed("url")
	// A REDIS_URL left in the shell must not send an experiment to the real store.
	required, _ := flags.GetBool("require-redis")
	redisURL, _ := flags.GetString("redis-url")
	embedded := typedDir && !required && redisURL == ""
	flags.VisitAll(func(flag *pflag.Flag) {
		overruled := typedURL && isLocal(flag) || embedded && (flag.Name == "redis-url" || flag.Name == "require-redis")
		if flag.Changed || flag.Name == "help" || flag.Name == "version" || overruled {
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
	return errors.Join(errs...)
}
