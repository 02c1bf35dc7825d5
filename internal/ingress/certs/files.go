package certs

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	reloadEvery = time.Second
	maxPEM      = 1 << 20
)

// Pair names the PEM files of a certificate chain and of its key, which may be the same.
type Pair struct{ Cert, Key string }

// files is the owner's certificates, in the order given.
type files struct {
	all []*ownFile
	log *slog.Logger
}

type ownFile struct {
	Pair
	current atomic.Pointer[tls.Certificate]
	read    [sha256.Size]byte // the hash of what was last read, valid or not; only reload uses it
}

func loadFiles(pairs []Pair, log *slog.Logger) (*files, error) {
	f := &files{log: log}
	for _, pair := range pairs {
		own := &ownFile{Pair: pair}
		if _, err := own.reload(); err != nil {
			return nil, err
		}
		f.all = append(f.all, own)
	}
	return f, nil
}

// first returns the certificate for a client that names no host, or nil.
func (f *files) first() *tls.Certificate {
	if len(f.all) == 0 {
		return nil
	}
	return f.all[0].current.Load()
}

// find returns a certificate for a host, or nil. An exact name wins over a wildcard.
func (f *files) find(host name.Host) *tls.Certificate {
	_, parent, _ := strings.Cut(string(host), ".")
	for _, wanted := range [...]string{string(host), "*." + parent} {
		for _, own := range f.all {
			cert := own.current.Load()
			if slices.ContainsFunc(cert.Leaf.DNSNames, func(n string) bool { return strings.EqualFold(n, wanted) }) {
				return cert
			}
		}
	}
	return nil
}

// watch reloads the files periodically until ctx ends. It compares their contents, since tools
// replace these files in every way: in place, by renaming, and by changing a link.
func (f *files) watch(ctx context.Context) {
	for len(f.all) > 0 {
		if wait.For(ctx, reloadEvery) != nil {
			return
		}
		for _, own := range f.all {
			if changed, err := own.reload(); err != nil {
				f.log.Warn("the earlier certificate stays in use", "error", err)
			} else if changed {
				f.log.Info("reloaded a certificate", "file", own.Cert)
			}
		}
	}
}

// reload loads the files if they have changed. It reports each invalid state of the files only once.
func (f *ownFile) reload() (changed bool, err error) {
	chain, chainErr := readPEM(f.Cert)
	key, keyErr := readPEM(f.Key)
	read := sha256.Sum256(slices.Concat(chain, key))
	if read == f.read {
		return false, nil
	}
	f.read = read
	if chainErr != nil {
		return false, chainErr
	}
	if keyErr != nil {
		return false, keyErr
	}
	cert, err := parsePair(chain, key)
	if err != nil {
		return false, fmt.Errorf("certificate %s with key %s: %w", f.Cert, f.Key, err)
	}
	f.current.Store(cert)
	return true, nil
}

func parsePair(chain, key []byte) (*tls.Certificate, error) {
	cert, err := tls.X509KeyPair(chain, key)
	switch {
	case err != nil:
		return nil, err
	case bytes.Count(chain, []byte("-----BEGIN CERTIFICATE")) != len(cert.Certificate):
		return nil, errors.New("the chain is cut short or damaged")
	case len(cert.Leaf.DNSNames)+len(cert.Leaf.IPAddresses) == 0:
		return nil, errors.New("it names no host in subjectAltName, so no client would accept it")
	}
	return &cert, nil
}

func readPEM(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, maxPEM))
	return bytes.TrimPrefix(text, []byte("\ufeff")), err
}

// readRoots returns the certificates in a PEM file, or nil for the system's if there is none.
func readRoots(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	text, err := readPEM(path)
	roots := x509.NewCertPool()
	if err == nil && !roots.AppendCertsFromPEM(text) {
		err = fmt.Errorf("%s has no certificate in PEM form", path)
	}
	return roots, err
}
