package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/filetree"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

type headers = []tar.Header

func fileNamed(name string, size int64) tar.Header {
	return tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size}
}

func dirNamed(name string) tar.Header { return tar.Header{Typeflag: tar.TypeDir, Name: name} }

func linkNamed(name, target string) tar.Header {
	return tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}
}

// tarOf returns a tar stream whose files are full of x.
func tarOf(t testing.TB, hs ...tar.Header) []byte {
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for _, h := range hs {
		check.OK(t, w.WriteHeader(&h))
		_, err := w.Write(bytes.Repeat([]byte("x"), int(h.Size)))
		check.OK(t, err)
	}
	check.OK(t, w.Close())
	return buf.Bytes()
}

func zip(t testing.TB, data []byte) []byte {
	var buf bytes.Buffer
	w, err := gzip.NewWriterLevel(&buf, gzip.BestSpeed)
	check.OK(t, err)
	_, err = w.Write(data)
	check.OK(t, errors.Join(err, w.Close()))
	return buf.Bytes()
}

// unpack unpacks stream, and checks that nothing appears beside the directory.
func unpack(t *testing.T, stream []byte, limits Limits) (dir string, sum Summary, err error) {
	t.Helper()
	parent := t.TempDir()
	dir = filepath.Join(parent, "app")
	check.OK(t, os.Mkdir(dir, 0o700))
	sum, err = Unpack(bytes.NewReader(stream), dir, limits)
	if names, err := os.ReadDir(parent); err != nil || len(names) != 1 {
		t.Errorf("the directory's parent holds %v (%v)", names, err)
	}
	return dir, sum, err
}

var refusals = []struct {
	headers headers
	want    string
}{
	{headers{fileNamed("/a", 0)}, `"/a" is an absolute path`},
	{headers{fileNamed("../a", 0)}, `"../a" has a "..", which could leave the app's directory`},
	{headers{fileNamed("d/../../a", 0)}, `"d/../../a" has a "..", which could leave the app's directory`},
	{headers{linkNamed(".", "a")}, `the bundle has a file with no name`},
	{headers{linkNamed("a", "")}, `the link "a" has no target`},
	{headers{linkNamed("a", "/x")}, `the link "a" points to "/x", which is an absolute path`},
	{headers{linkNamed("a", "../app/b")}, `the link "a" points to "../app/b", which leads out of the app's directory`},
	{headers{linkNamed("a", "no/../../x")}, `the link "a" points to "no/../../x", which leads out of the app's directory`},
	{headers{linkNamed("a", "b/.."), linkNamed("b", ".")}, `the link "a" points to "b/..", which leads out of the app's directory`},
	{headers{linkNamed("a", ".."), fileNamed("a/b", 0)}, `"a/b" would be written through the link "a"`},
	{headers{dirNamed("d"), linkNamed("a", "d"), fileNamed("a/b", 0)}, `"a/b" would be written through the link "a"`},
	{headers{fileNamed("a", 0), fileNamed("a/b", 0)}, `"a/b" is below "a", which is a file`},
	{headers{linkNamed("a", "b"), fileNamed("a", 0)}, `"a" is in the bundle twice`},
	{headers{fileNamed("a", 0), fileNamed("./a", 0)}, `"a" is in the bundle twice`},
	{headers{dirNamed("a"), dirNamed("a/")}, `"a" is in the bundle twice`},
	{headers{fileNamed("a/b", 0), linkNamed("a", "c")}, `"a" is in the bundle twice`},
	{headers{{Typeflag: tar.TypeLink, Name: "a", Linkname: "b"}}, `"a" is a hard link: pack a copy instead, as tar --hard-dereference does`},
	{headers{{Typeflag: tar.TypeChar, Name: "a"}}, `"a" is a device or other special file: a bundle holds only files, directories and symbolic links`},
	{headers{fileNamed(strings.Repeat("n", 256), 0)}, `a name in "` + strings.Repeat("n", 60) + `"... passes the limit of 255 bytes`},
	{headers{dirNamed(strings.Repeat("n/", 513))}, `the path "` + strings.Repeat("n/", 30) + `"... passes the limit of 1023 bytes`},
	{headers{linkNamed("a", strings.Repeat("n", 1024))}, `the target of the link "a" passes the limit of 1023 bytes`},
	{headers{fileNamed("a", 1000), fileNamed("b", 25)}, `the bundle passes the limit of 1.0 KiB unpacked, at "b"`},
	{headers{fileNamed("a/b/c/d", 0), linkNamed("e", "a")}, `the bundle passes the limit of 4 files, directories and links`},
	{headers{fileNamed("a/b/c/d/e", 0)}, `the bundle passes the limit of 4 files, directories and links`},
}

func TestUnpackRefuses(t *testing.T) {
	for _, tt := range refusals {
		_, _, err := unpack(t, zip(t, tarOf(t, tt.headers...)), Limits{Bytes: 1024, Files: 4})
		wantInvalid(t, err, tt.want)
	}
}

func TestUnpackAccepts(t *testing.T) {
	for name, hs := range map[string]headers{
		"nothing":               {},
		"exactly the limits":    {fileNamed("a/b/c", 1000), fileNamed("d", 24)},
		"a late parent":         {fileNamed("a/b", 0), dirNamed("a/")},
		"a dangling link":       {linkNamed("d/a", "../dist/x/../y")},
		"a loop":                {linkNamed("a", "b"), linkNamed("b", "a")},
		"up from a deep target": {dirNamed("d/e"), linkNamed("a", "d/e"), linkNamed("b", "a/../..")},
		"a git archive":         {{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": "abc"}}},
	} {
		if _, _, err := unpack(t, zip(t, tarOf(t, hs...)), Limits{Bytes: 1024, Files: 4}); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestModesAreNormalWhateverTheUmask(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	stream := zip(t, tarOf(t,
		tar.Header{Name: "./", Typeflag: tar.TypeDir, Mode: 0o777},
		tar.Header{Name: "./d/", Typeflag: tar.TypeDir, Mode: 0o1000},
		tar.Header{Name: "./d/run", Mode: 0o6700},
		tar.Header{Name: "./implied/text", Mode: 0o666},
	))
	dir, _, err := unpack(t, stream, Limits{Bytes: math.MaxInt64, Files: math.MaxInt})
	check.OK(t, err)
	filetree.WantEach(t, dir, filetree.ModeOf, tree{".": "0700", "d": "0755", "d/run": "0755", "implied": "0755", "implied/text": "0644"})
}

func TestTarMakesTheSameBundle(t *testing.T) {
	_, missing := exec.LookPath("tar")
	require.Part(t, missing == nil, "tar")
	dir := tree{"z": "1", "d/run*": "22", "d/e/": "", "a": "-> d/run", strings.Repeat("n", 200): ""}.Make(t)
	cmd := exec.Command("tar", "czf", "-", ".")
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "COPYFILE_DISABLE=1")
	stream, err := cmd.Output()
	check.OK(t, err)
	_, got, err := unpack(t, stream, roomy)
	check.OK(t, err)
	if _, want, _ := ship(t, dir, PackOptions{}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestCutOffStreamIsRefused(t *testing.T) {
	const want = "the bundle is cut off: send it again"
	archive := tarOf(t, fileNamed("a", 600), fileNamed("b", 0))
	stream := zip(t, archive)
	for n := range stream {
		_, _, err := unpack(t, stream[:n], roomy)
		wantInvalid(t, err, want)
	}
	for n := 0; n < len(archive); n += 256 { // Cut before it was zipped.
		_, _, err := unpack(t, zip(t, archive[:n]), roomy)
		wantInvalid(t, err, want)
	}
}

func TestCorruptStreamIsRefused(t *testing.T) {
	archive := tarOf(t, fileNamed("a", 1))
	flipped := zip(t, archive)
	flipped[len(flipped)-8] ^= 1
	for _, tt := range []struct {
		stream []byte
		want   string
	}{
		{archive, "gzip: invalid header"},
		{flipped, "gzip: invalid checksum"},
		{zip(t, bytes.Repeat([]byte("x"), 512)), "archive/tar: invalid tar header"},
		{zip(t, append(archive, make([]byte, 2*slack)...)), "too much of it is headers or padding"},
		{zip(t, tarOf(t, slices.Repeat(headers{dirNamed("./")}, 3000)...)), "too much of it is headers or padding"},
	} {
		_, _, err := unpack(t, tt.stream, roomy)
		wantInvalid(t, err, "the bundle is not a sound gzipped tar stream: "+tt.want)
	}
}

func TestWriteErrorIsNotTheBundlesFault(t *testing.T) {
	dir := t.TempDir()
	stream := bytes.NewReader(zip(t, tarOf(t, fileNamed("a", 1))))
	_, err := Unpack(readerFunc(func(p []byte) (int, error) {
		check.OK(t, os.RemoveAll(dir))
		return stream.Read(p)
	}), dir, roomy)
	if !errors.Is(err, fs.ErrNotExist) || fault.KindOf(err) != fault.Internal {
		t.Errorf("got %v (kind %d), want an unmarked %v", err, fault.KindOf(err), fs.ErrNotExist)
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// checkUnpack checks that a tar stream is either refused as invalid, or unpacks
// to a tree that keeps to its limits and its directory.
func checkUnpack(t *testing.T, archive []byte) {
	limits := Limits{Bytes: 1 << 16, Files: 32}
	dir, sum, err := unpack(t, zip(t, archive), limits)
	if err != nil {
		if fault.KindOf(err) != fault.Invalid {
			t.Fatal(err)
		}
		return
	}
	dir, err = filepath.EvalSymlinks(dir)
	check.OK(t, err)
	found := Summary{Digest: sum.Digest, Files: -1}
	check.OK(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		found.Files++
		if err == nil && info.Mode().IsRegular() {
			found.Bytes += info.Size()
		}
		if target, err := filepath.EvalSymlinks(path); err == nil && !strings.HasPrefix(target+"/", dir+"/") {
			t.Errorf("%s leads to %s", path, target)
		}
		return err
	}))
	if found != sum || sum.Files > limits.Files || sum.Bytes > limits.Bytes {
		t.Errorf("found %+v, but the summary is %+v", found, sum)
	}
}

func FuzzUnpackBytes(f *testing.F) {
	f.Add(tarOf(f, dirNamed("./"), fileNamed("d/é", 3), linkNamed("a", "d/é")))
	for _, tt := range refusals {
		f.Add(tarOf(f, tt.headers...))
	}
	f.Fuzz(checkUnpack)
}

// FuzzUnpackEntries builds valid headers, and so reaches code that header checksums keep FuzzUnpackBytes from reaching.
func FuzzUnpackEntries(f *testing.F) {
	f.Add("d/ d/a d/up>.. b>d/up/d/a")
	f.Add("a>b/.. b>. c/d>../..")
	f.Fuzz(func(t *testing.T, script string) {
		if strings.Contains(script, "\x00") || len(script) > 4096 {
			return
		}
		var hs headers
		for word := range strings.FieldsSeq(script) {
			if name, target, ok := strings.Cut(word, ">"); ok {
				hs = append(hs, linkNamed(name, target))
			} else if strings.HasSuffix(word, "/") {
				hs = append(hs, dirNamed(word))
			} else {
				hs = append(hs, fileNamed(word, 1))
			}
		}
		checkUnpack(t, tarOf(t, hs...))
	})
}
