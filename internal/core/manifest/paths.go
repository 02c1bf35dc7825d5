package manifest

import "slices"

const maxPaths = 200

// ServesPath reports whether the key paths lets a request through to the app. path is
// decoded, and escaped is the path as it was sent. Both are from before any prefix is stripped.
func (m *Manifest) ServesPath(path, escaped string) bool {
	return len(m.Paths) == 0 || slices.ContainsFunc(m.Paths, func(pattern string) bool { return matchGlob(pattern, path) && hasOneReading(path, escaped) })
}

func (m *Manifest) checkPaths(given lines) error {
	const list key = "paths"
	if len(m.Paths) > 0 && !m.HasHosts() {
		return list.errorf("applies only to visitors' HTTP requests, and this app takes none: remove it")
	}
	for i, pattern := range m.Paths {
		if err := checkPattern(list.item(i), pattern); err != nil {
			return err
		}
	}
	if len(m.Paths) == 0 && given.has(list) || len(m.Paths) > maxPaths {
		return list.errorf("has %d items: list 1 to %d, or remove it to serve every path", len(m.Paths), maxPaths)
	}
	return nil
}
