package systemd

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// NewConfig is the config before anything is set in it.
const NewConfig = "# The settings of `torpor serve --help`, with _ for -. After a change, run: systemctl reload torpor\n"

// Set returns a config in which a key has the value, and all else is as it was, comments too.
// The config must be valid TOML with no table.
func Set(config, key string, value any) (string, error) {
	setting, err := toml.Marshal(map[string]any{key: value})
	if err != nil {
		return "", fmt.Errorf("write %s: %w", key, err)
	}
	if !strings.HasSuffix(config, "\n") && config != "" {
		config += "\n"
	}
	var b strings.Builder
	var statement string
	for line := range strings.Lines(config) {
		statement += line
		var parsed map[string]any
		if toml.Unmarshal([]byte(statement), &parsed) != nil {
			continue // Its value goes on in the next line.
		}
		if slices.ContainsFunc(slices.Collect(maps.Keys(parsed)), func(k string) bool { return strings.ReplaceAll(k, "-", "_") == key }) {
			statement, setting = replace(statement, parsed, setting), nil
		}
		b.WriteString(statement)
		statement = ""
	}
	return b.String() + string(setting), nil
}

// replace returns setting, unless the statement says the same in its own way.
func replace(statement string, parsed map[string]any, setting []byte) string {
	if again, err := toml.Marshal(parsed); err == nil && bytes.Equal(again, setting) {
		return statement
	}
	return string(setting)
}
