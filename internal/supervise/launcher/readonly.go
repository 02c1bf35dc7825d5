package launcher

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// writeRefusals match the ways in which languages and tools report a refused
// write. Each has one group, which is the path.
var writeRefusals = compileRefusals(
	`(?:cannot (?:create|touch|open|remove|make)|can't (?:create|open))(?: regular file| directory)? ['‘"]?(.+?)['’"]?(?: for writing)?: DENIED`, // shells, coreutils
	`(?:DENIED|EACCES|EROFS)[^'"]*?(?::|, \w+) ['"](.+?)['"]`,               // Python, Node
	`DENIED @ \w+ - (.+?)(?: \(Errno::\w+\))?$`,                             // Ruby
	`\w+\((.+?)\): Failed to open stream: DENIED`,                           // PHP
	`(?:open|openat|mkdir|create|rename \S+|remove|unlinkat) (\S+): DENIED`, // Go
	`(\S+) \(DENIED\)`, // Java
	`^(?:\S*/)?bash: (?:line \d+: )?(.+?): DENIED`, // a redirection
	`stream or file "(.+?)" could not be opened`,   // Monolog
)

func compileRefusals(patterns ...string) (all []*regexp.Regexp) {
	for _, p := range patterns {
		all = append(all, regexp.MustCompile(strings.ReplaceAll(p, "DENIED", `(?i:permission denied|read-only file system)`)))
	}
	return all
}

var (
	sqliteRefusal = regexp.MustCompile(`(?i)unable to open database|readonly database|SQLITE_(?:CANTOPEN|READONLY)`)
	databaseName  = regexp.MustCompile(`['"(\s](?:sqlite:/{0,3})?([\w./-]+\.(?:db|sqlite3?))['")\s]`)
	makesDir      = regexp.MustCompile(`mkdir|makedirs|create directory`)
	renames       = regexp.MustCompile(`rename|' -> '|(?:\.(?:tmp|temp|new|part)\b|\btmp\w+)['"’:)]`)
	throwaway     = []string{"tmp", "temp", "log", "logs", "cache", ".cache", ".next", ".nuxt", "__pycache__", "node_modules"}
)

// explainRefusedWrite searches a failed launch's last lines for a write to its read-only
// release. It returns advice on how to allow that write in the manifest, or "" if there was no
// such write. dirs are the paths by which the app may know its directory.
func explainRefusedWrite(lines []string, dirs ...string) string {
	for n, line := range slices.Backward(lines) {
		if sqliteRefusal.MatchString(line) {
			return explainDatabase(lines, dirs)
		}
		for _, refusal := range writeRefusals {
			if match := refusal.FindStringSubmatch(line); match != nil {
				file, inside := within(match[1], dirs)
				isDir := slices.ContainsFunc(lines[max(0, n-3):n+1], makesDir.MatchString)
				if inside && !isDir && path.Dir(file) == "." && renames.MatchString(line) {
					return fmt.Sprintf("it could not write %s, and seems to save by renaming, which a kept file does not allow: "+
						"have it save in a directory that is in data.keep, or in $DATA_DIR", file)
				}
				if inside {
					return adviseWritable(file, isDir)
				}
			}
		}
	}
	return ""
}

// within returns file relative to the app's directory, and reports whether it is inside that directory.
func within(file string, dirs []string) (_ string, inside bool) {
	for _, dir := range dirs {
		if dir != "" {
			file = strings.TrimPrefix(file, dir+"/")
		}
	}
	file = path.Clean(file)
	return file, !path.IsAbs(file) && file != "." && file != ".." && !strings.HasPrefix(file, "../") && len(file) < 256
}

func adviseWritable(file string, isDir bool) string {
	key := "data.keep"
	other := "data.scratch if it need not last"
	place := file
	if isDir {
		place += "/"
	} else if dir := path.Dir(file); dir != "." {
		place = dir + "/"
	}
	steps := strings.Split(file, "/")
	if at := slices.IndexFunc(steps, func(step string) bool { return slices.Contains(throwaway, step) }); at >= 0 {
		key = "data.scratch"
		other = "data.keep if it must last"
		place = path.Join(steps[:at+1]...) + "/"
	}
	return fmt.Sprintf("it could not write %s, as its files are read-only: add %q to %s in torpor.toml, or to %s", file, place, key, other)
}

// explainDatabase gives advice on a database that SQLite could not write. It
// must guess the file, since SQLite does not name it.
func explainDatabase(lines, dirs []string) string {
	const advice = "SQLite could not write its database, and the app's files are read-only: if that is %s, add %s to data.keep in torpor.toml"
	for _, line := range slices.Backward(lines) {
		if match := databaseName.FindStringSubmatch(line + " "); match != nil {
			if file, inside := within(match[1], dirs); inside {
				return fmt.Sprintf(advice, file, `"`+file+`"`)
			}
		}
	}
	if slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, "django") }) {
		return fmt.Sprintf(advice, "db.sqlite3", `"db.sqlite3"`)
	}
	return fmt.Sprintf(advice, "among them", "its path")
}
