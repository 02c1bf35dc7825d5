package cli

import (
	"errors"
	"fmt"
	"math"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
)

// parsed is a flag whose value is validated when it is set.
type parsed[T any] struct {
	value  *T
	kind   string
	parse  func(string) (T, error)
	format func(T) string
}

func (f parsed[T]) Type() string   { return f.kind }
func (f parsed[T]) String() string { return f.format(*f.value) }

func (f parsed[T]) Set(text string) error {
	value, err := f.parse(text)
	if err == nil {
		*f.value = value
	}
	return err
}

func asText[S ~string](s S) string { return string(s) }

func durationFlag(value *time.Duration) parsed[time.Duration] {
	return parsed[time.Duration]{
		value: value, kind: "duration",
		format: func(d time.Duration) string { return manifest.Duration(d).String() },
		parse: func(text string) (time.Duration, error) {
			d, err := manifest.ParseDuration(text)
			if err == nil && (d <= 0 || d == manifest.Never) {
				err = errors.New("give a length of time above zero, such as 30s")
			}
			return d.Std(), err
		},
	}
}

func sizeFlag(value *int64) parsed[int64] {
	return parsed[int64]{
		value: value, kind: "size",
		format: func(n int64) string {
			if n == 0 {
				return ""
			}
			return human.Bytes(n)
		},
		parse: func(text string) (int64, error) {
			n, err := human.ParseBytes(text, human.DecimalKilo)
			if err != nil || n < 8<<10 || n > math.MaxInt64/2 {
				return 0, errors.New("give a size of at least 8KiB, such as 64KiB or 2GiB")
			}
			return n, nil
		},
	}
}

func countFlag(value *int) parsed[int] {
	return parsed[int]{
		value: value, kind: "count", format: strconv.Itoa,
		parse: func(text string) (int, error) {
			n, err := strconv.Atoi(text)
			if err != nil || n < 1 {
				return 0, errors.New("give a whole number above zero")
			}
			return n, nil
		},
	}
}

func addressFlag(value *string) parsed[string] {
	return parsed[string]{
		value: value, kind: "address", format: asText[string],
		parse: func(text string) (string, error) {
			_, port, err := net.SplitHostPort(text)
			if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
				return "", errors.New("give an address and a port, such as 127.0.0.1:8080 or :80")
			}
			return text, nil
		},
	}
}

func domainFlag(value *name.Host) parsed[name.Host] {
	return parsed[name.Host]{
		value: value, kind: "domain", format: asText[name.Host],
		parse: func(text string) (name.Host, error) {
			host, err := name.ParseHost(text)
			if err == nil && host.IsWildcard() {
				err = errors.New("give the domain without the *")
			}
			return host, err
		},
	}
}

func channelFlag(value *name.Channel) parsed[name.Channel] {
	return parsed[name.Channel]{value: value, kind: "channel", format: asText[name.Channel], parse: name.ParseChannel}
}

func swapFlag(value *manifest.Swap) parsed[manifest.Swap] {
	return parsed[manifest.Swap]{
		value: value, kind: "mode", format: asText[manifest.Swap],
		parse: func(text string) (manifest.Swap, error) {
			if swap := manifest.Swap(text); swap == manifest.SwapAuto || swap == manifest.SwapOverlap || swap == manifest.SwapHold {
				return swap, nil
			}
			return "", errors.New("give overlap, hold or auto")
		},
	}
}

// repeatable is a flag that may be given several times, and is a list in a config file.
type repeatable interface{ repeats() }

// listFlag is a flag that takes one value each time that it is given.
type listFlag[T any] struct {
	values *[]T
	kind   string
	parse  func(string) (T, error)
}

func (listFlag[T]) repeats()         {}
func (f listFlag[T]) Type() string   { return f.kind }
func (f listFlag[T]) String() string { return strings.Trim(fmt.Sprint(*f.values), "[]") }

func (f listFlag[T]) Set(text string) error {
	value, err := f.parse(text)
	if err == nil {
		*f.values = append(*f.values, value)
	}
	return err
}

// dirsFlag is a flag that takes one directory each time that it is given.
type dirsFlag struct{ dirs *[]string }

func (dirsFlag) repeats()         {}
func (dirsFlag) Type() string     { return "directory" }
func (f dirsFlag) String() string { return strings.Join(*f.dirs, ", ") }

func (f dirsFlag) Set(text string) error {
	dir, err := filepath.Abs(text)
	if text == "" {
		return errors.New("give a directory")
	}
	*f.dirs = append(*f.dirs, dir)
	return err
}
