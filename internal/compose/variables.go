package compose

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/torpor-host/torpor/internal/name"
)

// RecordVariable is the secret that holds an app's [Record]. As a secret, it
// changes together with the release, and goes when the app does.
const RecordVariable = "COMPOSE_RECORD"

// Record is what one run leaves for the next.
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
	text, _ := json.Marshal(r) // It holds only strings.
	return string(text)
}

func (c *conversion) variables() map[string]string {
	set := make(map[string]string)
	for _, variable := range slices.Sorted(maps.Keys(c.service.Environment)) {
		value := c.service.Environment[variable]
		if value == nil || c.setsAnyway(variable, *value) {
			continue
		}
		if err := name.CheckVariable(variable, *value); err != nil {
			c.warnf("environment: %s is not passed on (%v)", variable, err)
		} else if variable == RecordVariable {
			c.warnf("environment: %s is not passed on (torpor sets it itself)", variable)
		} else {
			set[variable] = *value
		}
	}
	return set
}

// setsAnyway reports whether the node gives a variable this very value.
func (c *conversion) setsAnyway(variable, value string) bool {
	return c.doc.Port != 0 && (variable == "PORT" && value == strconv.Itoa(c.doc.Port) || variable == "HOST" && value == "0.0.0.0")
}
