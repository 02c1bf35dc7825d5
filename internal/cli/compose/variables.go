package compose

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
)

// RecordVariable is the secret that stores an app's [Record]. Being a secret, it
// changes together with the release, and is deleted with the app.
const RecordVariable = "COMPOSE_RECORD"

// Record is what one run of `torpor compose` stores for the next run.
type Record struct {
	// Volumes has the directory of each adopted volume, and "" for each fresh one.
	Volumes map[string]string `json:"volumes,omitempty"`
	// Variables names the secrets that came from the project, and not from `torpor env`.
	Variables []string `json:"variables,omitempty"`
}

// ParseRecord is the inverse of [Record.String].
func ParseRecord(text string) (r Record, err error) {
	err = json.Unmarshal([]byte(text), &r)
	return r, err
}

func (r Record) String() string {
	text, _ := json.Marshal(r) // A Record contains only strings, so this cannot fail.
	return string(text)
}

func (c *conversion) variables() map[string]string {
	set := make(map[string]string)
	for _, variable := range slices.Sorted(maps.Keys(c.service.Environment)) {
		value := c.service.Environment[variable]
		if value == nil {
			continue
		}
		switch err := name.CheckVariable(variable, *value); {
		case err != nil:
			c.warnf("environment: %s is not passed on (%v)", variable, err)
		case variable == RecordVariable:
			c.warnf("environment: %s is not passed on (torpor sets it itself)", variable)
		case variable == manifest.DataVariable: // The node checks this variable before it has the secrets.
			c.doc.Env.DataDir = value
		default:
			set[variable] = *value
		}
	}
	return set
}
