package manifest

import (
	"reflect"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
)

// knownKey is a key that a manifest may set.
type knownKey struct {
	table key
	name  string
}

var knownKeys = keysOf("", reflect.TypeFor[Manifest]())

// keysOf lists a table's keys, and after them those of the tables within it.
func keysOf(table key, t reflect.Type) []knownKey {
	if t.Kind() == reflect.Slice || t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || t == reflect.TypeFor[Command]() {
		return nil
	}
	var own, inner []knownKey
	for field := range t.Fields() {
		if !isKey(field) {
			continue
		}
		own = append(own, knownKey{table: table, name: tagOf(field)})
		inner = append(inner, keysOf(table.child(tagOf(field)), field.Type)...)
	}
	return append(own, inner...)
}

// unknownKey refuses a name in a table, with a guess at what was meant.
func unknownKey(table key, name string) error {
	k := table.child(name)
	return k.blame(fault.Invalid.Errorf("unknown key %.60q: %s", k, suggest(key(table.String()), name)))
}

func suggest(table key, name string) string {
	meant, ok := nearestKey(table, name)
	switch {
	case !ok:
		return "remove it, or use one of " + strings.Join(namesIn(table), ", ")
	case meant.table == table:
		return `did you mean "` + meant.name + `"?`
	case meant.table == "":
		return meant.name + " belongs at the top, above the first [table]"
	case slices.Contains([]key{"schedule", "worker", "mount", "static", "tcp", "udp", "networks", "files", "redirect"}, meant.table):
		return meant.name + " belongs under [[" + meant.table.String() + "]]"
	case meant.table == "access.rate":
		return meant.name + " belongs in rate = { ... }, under [access]"
	case meant.table == "access.forward_auth":
		return meant.name + " belongs in forward_auth = { ... }, under [access]"
	case meant.table.parent() != "":
		return meant.name + " belongs in an item of " + meant.table.String()
	}
	return meant.name + " belongs under [" + meant.table.String() + "]"
}

// nearestKey returns the known key that is spelled most like name, if any is close. In a
// tie it prefers a key of the given table, and then the outermost key.
func nearestKey(table key, name string) (nearest knownKey, ok bool) {
	name = strings.ToLower(name)
	best := min(len(name)/3, 2) + 1
	for _, known := range knownKeys {
		if len(name) > 2*len(known.name) {
			continue
		}
		d := editDistance(name, known.name)
		if d < best || ok && d == best && known.table == table && nearest.table != table {
			nearest = known
			best = d
			ok = true
		}
	}
	return nearest, ok
}

func namesIn(table key) []string {
	var names []string
	for _, known := range knownKeys {
		if known.table == table {
			names = append(names, known.name)
		}
	}
	return names
}

// editDistance counts the insertions, deletions, replacements and swaps of
// neighbours that turn a into b.
func editDistance(a, b string) int {
	d := make([][]int, len(a)+1) // d[i][j] is the distance from a[:i] to b[:j]
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-2][j-2])
			default:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
			}
		}
	}
	return d[len(a)][len(b)]
}
