package manifest

import (
	"math"
	"time"
)

// Duration is a length of time as users write it.
type Duration time.Duration

// Never is the duration written "never".
const Never = Duration(math.MaxInt64)

// Std returns d as the standard library's type.
func (d Duration) Std() time.Duration { return time.Duration(d) }
