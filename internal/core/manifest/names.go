package manifest

import (
	"regexp"

	"github.com/torpor-host/torpor/internal/core/fault"
)

var timerName = regexp.MustCompile(`^[a-z0-9-]{1,63}$`)

// CheckTimerName refuses a name for a schedule, a worker, a once timer or a
// veto, unless it is 1 to 63 lower-case letters, digits and hyphens.
func CheckTimerName(name string) error {
	if !timerName.MatchString(name) {
		return fault.Invalid.Errorf("%.70q is not a valid name: use 1 to 63 lower-case letters, digits and hyphens", name)
	}
	return nil
}

// nameSet holds the names that the items of one list have taken.
type nameSet map[string]bool

// add refuses a name that is missing, taken or not valid.
func (taken nameSet) add(k key, name string) error {
	switch {
	case name == "":
		return k.errorf(`is missing: add a line like name = "cleanup"`)
	case taken[name]:
		return k.errorf("%q is used twice: give each %s its own", name, k.parent())
	}
	taken[name] = true
	return k.wrap(CheckTimerName(name))
}
