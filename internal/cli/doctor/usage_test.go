package doctor

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func TestLargestAppsCountDataAndTemporaryFiles(t *testing.T) {
	dir := t.TempDir()
	noise := func(kib int) string {
		random := make([]byte, kib<<10)
		_, _ = rand.Read(random) // It never fails.
		return string(random)
	}
	files := map[string]string{
		"apps/blog/data/default.1/db":     noise(300),
		"apps/video/releases/1/main":      "small",
		"run/node/2/tmp/upload":           noise(900),
		"run/node/2/launch.json":          `{"format": 1, "label": {"instance": "video/acme"}}`,
		"run/node/unrecorded/tmp/unknown": noise(2000),
	}
	for n := range 20 {
		files["apps/cache/data/default.3/"+strconv.Itoa(n)] = ""
	}
	for file, content := range files {
		path := filepath.Join(dir, file)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for byFiles, want := range map[bool]string{false: "video blog cache", true: "cache video blog"} {
		var got []string
		for _, use := range largestApps(t.Context(), dir, byFiles) {
			got = append(got, string(use.app))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("by files %t: got %v, want %s", byFiles, got, want)
		}
	}
}
