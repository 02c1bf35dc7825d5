package manifest

import (
	"cmp"
	"math"

	"github.com/torpor-host/torpor/internal/core/human"
)

// minMemory is the lowest memory limit that a Docker engine accepts.
const minMemory = 6 << 20

// Limits bound what each of an app's launches may use. Zero is no limit.
type Limits struct {
	Memory Size    `toml:"memory" json:"memory,omitempty"`
	CPU    float64 `toml:"cpu" json:"cpu,omitempty"` // in cores
	PIDs   int     `toml:"pids" json:"pids,omitempty"`
}

// Size is an amount of memory as users write it, such as "256MiB" or "1g".
type Size string

// Bytes returns the size in bytes: zero if s is empty, and negative if s is not valid.
func (s Size) Bytes() int64 {
	if s == "" {
		return 0
	}
	n, err := human.ParseBytes(string(s), human.BinaryKilo)
	if err != nil || n <= 0 {
		return -1
	}
	return n
}

func (s Size) check(k key, least int64) error {
	if s != "" && s.Bytes() < least {
		return k.errorf(`is %.40q: write a size of at least %s, such as "256MiB"`, s, human.Bytes(least))
	}
	return nil
}

func (l Limits) check() error {
	if l.CPU != 0 && !(l.CPU >= 0.01 && l.CPU <= 4096) {
		return key("limits.cpu").errorf("is %v: write a number of cores, such as 0.5", l.CPU)
	}
	return cmp.Or(l.Memory.check("limits.memory", minMemory), checkNumber("limits.pids", l.PIDs, 0, math.MaxInt32))
}
