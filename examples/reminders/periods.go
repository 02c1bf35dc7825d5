package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"
)

const minPeriod = 100 * time.Millisecond

// periods says how often things happen.
type periods struct {
	timers             map[string]time.Duration // by name
	noteLifetime       time.Duration
	credentialLifetime time.Duration
	credentialLead     time.Duration // how long before it expires to refresh it
}

func readPeriods() (periods, error) {
	var errs []error
	read := func(variable, usual string) time.Duration {
		d, err := time.ParseDuration(cmp.Or(os.Getenv(variable), usual))
		if err != nil || d < minPeriod {
			errs = append(errs, fmt.Errorf("%s must be a duration of %s or more", variable, minPeriod))
		}
		return d
	}
	p := periods{
		timers:             map[string]time.Duration{"digest": read("DIGEST_EVERY", "6h"), "report": read("REPORT_EVERY", "24h")},
		noteLifetime:       read("NOTE_LIFETIME", "24h"),
		credentialLifetime: read("CREDENTIAL_LIFETIME", "12h"),
		credentialLead:     read("CREDENTIAL_LEAD", "1h"),
	}
	if len(errs) == 0 && p.credentialLifetime-p.credentialLead < minPeriod {
		return periods{}, fmt.Errorf("CREDENTIAL_LIFETIME must exceed CREDENTIAL_LEAD by %s or more", minPeriod)
	}
	return p, errors.Join(errs...)
}
