package main

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"time"
)

// contents returns the files of an installation, with their paths below its prefix.
func (e target) contents() []file {
	return append([]file{{path: "bin/torpor", content: e.binary, mode: 0o755}}, e.manual...)
}

// archive returns a directory that is laid out as /usr/local is.
func (e target) archive() (file, error) {
	name := fmt.Sprintf("torpor_%s_linux_%s", e.version, e.arch)
	content, err := tarball(name+"/", e.contents(), e.date)
	return file{path: name + ".tar.gz", content: content}, err
}

// tarball returns a compressed archive of files below prefix, each after the directories that lead to it.
func tarball(prefix string, files []file, date time.Time) ([]byte, error) {
	var b bytes.Buffer
	w, made := tar.NewWriter(&b), make(map[string]bool)
	add := func(kind byte, f file) error {
		err := w.WriteHeader(&tar.Header{
			Typeflag: kind, Name: f.path, Size: int64(len(f.content)), Mode: cmp.Or(f.mode, 0o644),
			Uname: "root", Gname: "root", ModTime: date, Format: tar.FormatGNU,
		})
		if err == nil {
			_, err = w.Write(f.content)
		}
		return err
	}
	var err error
	for _, f := range files {
		f.path = prefix + f.path
		for n, c := range f.path {
			if dir := f.path[:n+1]; c == '/' && !made[dir] {
				made[dir], err = true, errors.Join(err, add(tar.TypeDir, file{path: dir, mode: 0o755}))
			}
		}
		err = errors.Join(err, add(tar.TypeReg, f))
	}
	if err := errors.Join(err, w.Close()); err != nil {
		return nil, err
	}
	return compress(b.Bytes())
}

func compress(data []byte) ([]byte, error) {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, err := w.Write(data)
	err = errors.Join(err, w.Close())
	return b.Bytes(), err
}
