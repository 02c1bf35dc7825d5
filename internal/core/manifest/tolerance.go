package manifest

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// maxTolerated bounds a tolerance, because a node records each failure that it tolerates.
const maxTolerated = 1000

// Tolerance is how many instances a release may fail on before its rollout is
// halted. It is a count such as "3", or a percentage such as "2.5%". Empty means none.
type Tolerance string

var toleranceForm = regexp.MustCompile(`^(\d+|\d+(\.\d\d?)?%)?$`)

// Of returns how many failures are tolerated among so many instances. A percentage is rounded down.
func (t Tolerance) Of(instances int) int {
	if t.IsPercentage() {
		hundredths := int(t.number()*100 + 0.5)
		return min(instances*hundredths/10_000, maxTolerated)
	}
	return int(t.number())
}

// IsPercentage reports whether the tolerance depends on the number of instances.
func (t Tolerance) IsPercentage() bool { return strings.HasSuffix(string(t), "%") }

func (t Tolerance) number() float64 {
	n, _ := strconv.ParseFloat(strings.TrimSuffix(string(t), "%"), 64) // Only the empty tolerance is valid and not a number.
	return n
}

func (t Tolerance) validate() error {
	const k key = "deploy.tolerate"
	switch {
	case !toleranceForm.MatchString(string(t)):
		return k.errorf(`is %.20q: write a count such as 3, or a percentage such as "2.5%%"`, string(t))
	case t.IsPercentage() && t.number() > 100:
		return k.errorf(`is %.20s: write at most "100%%"`, t)
	case t.number() > maxTolerated:
		return k.errorf("is %.20s: write at most %d", t, maxTolerated)
	}
	return nil
}

func (decoder) tolerance(k key, v *value, target *Tolerance) error {
	if v.kind != unstable.Integer && v.kind != unstable.String {
		return mismatch(k, v, `a count such as 3, or a percentage in quotes such as "2.5%"`)
	}
	*target = Tolerance(v.text)
	return nil
}
