package human

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
)

// Kilo is the number of bytes that "k" and "KB" stand for. "MB" is its square,
// and so on. Users expect different values in different places, so each caller
// of [ParseBytes] chooses. "KiB" and "MiB" are always powers of 1024.
type Kilo int

const (
	// BinaryKilo makes "512MB" equal to 512 MiB, as in Docker's memory limits. Manifests use it.
	BinaryKilo Kilo = 1024
	// DecimalKilo makes "512MB" equal to 512,000,000 bytes. Flags and the node's config file use it.
	DecimalKilo Kilo = 1000
)

// ParseBytes reads a size such as "4096", "1.5g" or "256 MiB", in either case.
// It drops any fraction of a byte.
func ParseBytes(text string, kilo Kilo) (int64, error) {
	lower := strings.ToLower(strings.TrimSpace(text))
	number := strings.TrimRightFunc(lower, unicode.IsLetter)
	unit, known := unitSize(lower[len(number):], kilo)
	count, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if !known || err != nil || count < 0 || count*unit >= math.MaxInt64 {
		return 0, fmt.Errorf("%.40q is not a size, such as 256MiB", text)
	}
	return int64(count * unit), nil
}

// unitSize returns the number of bytes in a lower-case unit such as "m", "mb", "mi" or "mib".
func unitSize(unit string, kilo Kilo) (size float64, known bool) {
	prefix := strings.TrimSuffix(unit, "b")
	for power, letter := range []string{"k", "m", "g", "t", "p", "e"} {
		switch prefix {
		case letter:
			return math.Pow(float64(kilo), float64(power+1)), true
		case letter + "i":
			return math.Pow(1024, float64(power+1)), true
		}
	}
	return 1, prefix == ""
}

// Bytes formats a size with at most three digits, such as "512 B", "4.2 MiB" or "118 GiB".
func Bytes(n int64) string {
	size, units := float64(n), []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"}
	for ; size >= 999.5; units = units[1:] {
		size /= 1024
	}
	if size < 9.95 && units[0] != "B" {
		return fmt.Sprintf("%.1f %s", size, units[0])
	}
	return fmt.Sprintf("%.0f %s", size, units[0])
}
