// Command packaging makes what is published for a version: an archive and a
// Debian package for each architecture, and their checksums. It needs only Go.
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"
	"time"
)

const module = "github.com/torpor-host/torpor"

var semanticVersion = regexp.MustCompile(`^v\d+\.\d+\.\d+([-+][0-9A-Za-z.+-]+)?$`)

// target is one version for one architecture.
type target struct {
	version string // with no v
	arch    string // which Go and Debian have the same names for
	date    time.Time
	binary  []byte
	manual  []file // man pages and completions, with their paths below /usr
}

// file is one file of an archive or a package.
type file struct {
	path    string
	content []byte
	mode    int64
}

func main() {
	version, date := sourceVersion()
	flag.StringVar(&version, "version", version, "the version to stamp, such as v1.2.0")
	out := flag.String("out", "dist", "the `directory` to write to")
	binary := flag.String("binary", "", "package this `file`, for this machine's architecture, and build nothing")
	flag.Parse()
	if err := run(context.Background(), version, date, *binary, *out); err != nil {
		fmt.Fprintln(os.Stderr, "packaging:", err)
		os.Exit(1)
	}
}

// sourceVersion returns the version and the time of the commit that this program was built from, if Go recorded them.
func sourceVersion() (version string, date time.Time) {
	version, date = "v0.0.0-devel", time.Now()
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return version, date
	}
	if semanticVersion.MatchString(info.Main.Version) {
		version = info.Main.Version
	}
	for _, s := range info.Settings {
		if at, err := time.Parse(time.RFC3339, s.Value); s.Key == "vcs.time" && err == nil {
			date = at
		}
	}
	return version, date
}

func run(ctx context.Context, version string, date time.Time, binary, out string) (err error) {
	if !semanticVersion.MatchString(version) {
		return fmt.Errorf("%q is not a version such as v1.2.0", version)
	}
	e := target{version: version[1:], date: date.Truncate(time.Second)}
	if e.manual, err = makeManual(version, date); err != nil {
		return err
	}
	architectures := []string{"amd64", "arm64"}
	if binary != "" {
		architectures = []string{runtime.GOARCH}
	}
	var products []file
	for _, e.arch = range architectures {
		if binary != "" {
			e.binary, err = os.ReadFile(binary)
		} else {
			e.binary, err = build(ctx, version, e.arch)
		}
		if err != nil {
			return err
		}
		archive, noArchive := e.archive()
		deb, noDeb := e.deb()
		if err := errors.Join(noArchive, noDeb); err != nil {
			return err
		}
		products = append(products, archive, deb)
	}
	return publish(out, products)
}

func build(ctx context.Context, version, arch string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "torpor-packaging-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-o", dir,
		"-ldflags", "-s -w -X "+module+"/internal/cli/cli.stamp="+version, module+"/cmd/torpor")
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch), os.Stderr
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("build for %s: %w", arch, err)
	}
	return os.ReadFile(filepath.Join(dir, "torpor"))
}

// publish writes the products, and their checksums as sha256sum would.
func publish(dir string, products []file) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	var sums strings.Builder
	for _, p := range products {
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(p.content), p.path)
	}
	for _, p := range append(products, file{path: "SHA256SUMS", content: []byte(sums.String())}) {
		if err := os.WriteFile(filepath.Join(dir, p.path), p.content, 0o644); err != nil {
			return err
		}
		fmt.Println(filepath.Join(dir, p.path))
	}
	return nil
}
