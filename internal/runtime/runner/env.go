package runner

import (
	"slices"
	"strings"
)

// MergeEnv returns the variables of base followed by those of top. A variable of top
// replaces any of the same name in base. Each variable has the form NAME=value.
func MergeEnv(base, top []string) []string {
	kept := slices.DeleteFunc(slices.Clone(base), func(variable string) bool {
		key, _, _ := strings.Cut(variable, "=")
		return slices.ContainsFunc(top, func(other string) bool { return strings.HasPrefix(other, key+"=") })
	})
	return append(kept, top...)
}
