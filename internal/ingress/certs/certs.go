// Package certs finds the certificate for each TLS handshake: from the owner's
// files, or from an ACME authority when a host is first visited.
package certs

import (
	"context"
	"crypto/tls"
	"log/slog"
	"sync"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/keys"
)

// Hosts says which certificates the node has a use for, as [route.Table] does.
type Hosts interface {
	SubjectFor(host name.Host, wildcards bool) (subject name.Host, wanted bool)
	NeedsSubject(subject name.Host, wildcards bool) bool
}

// Config configures a [Store].
type Config struct {
	Files []Pair
	ACME  *ACME // nil if there are only files
	Log   *slog.Logger
}

// Store holds a node's certificates.
type Store struct {
	hosts     Hosts
	files     *files
	authority *authority // nil if there are only files, as is issued
	issued    *issued
}

// Open reads the owner's files. It contacts nobody and writes nothing.
func Open(cfg Config) (s *Store, err error) {
	s = new(Store)
	if s.files, err = loadFiles(cfg.Files, cfg.Log); err != nil || cfg.ACME == nil {
		return s, err
	}
	if s.authority, err = newAuthority(*cfg.ACME); err != nil {
		return nil, err
	}
	s.issued = newIssued(s.authority, s.needs, cfg.Log)
	return s, nil
}

// Begin says which hosts there are. Call it once, before Run and Certificate.
func (s *Store) Begin(hosts Hosts) { s.hosts = hosts }

// Share makes the store one of a cluster's, whose nodes order each certificate
// once between them and answer each other's challenges. Call it before Run and Certificate.
func (s *Store) Share(records Records, sealing *keys.Keys) {
	if a := s.authority; a != nil {
		a.shared = &shared{records: records, vault: sealing.Vault("certificates"), prefix: "acme/" + a.key + "/", lookups: make(chan struct{}, lookupsAtOnce)}
	}
}

// Run reloads, orders and renews until ctx ends. The store then goes on giving what it has.
func (s *Store) Run(ctx context.Context) {
	var work sync.WaitGroup
	defer work.Wait()
	work.Go(func() { s.files.watch(ctx) })
	if s.issued != nil {
		s.issued.run(ctx)
	}
}

// Certificate is for [tls.Config.GetCertificate]. It gives none for a name that
// nobody has claimed, and such a name leaves no trace in memory or on disk.
func (s *Store) Certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if hello.ServerName == "" {
		return s.files.first(), nil
	}
	host, err := name.ParseHost(hello.ServerName)
	if err != nil || host.IsWildcard() {
		return nil, err
	}
	if len(hello.SupportedProtos) == 1 && hello.SupportedProtos[0] == ChallengeProtocol {
		return s.challengeCertificate(hello.Context(), host)
	}
	if own := s.files.find(host); own != nil || s.issued == nil {
		return own, nil
	}
	subject, wanted := s.hosts.SubjectFor(host, s.authority.hasWildcards())
	if !wanted {
		return nil, nil
	}
	return s.issued.get(hello.Context(), subject)
}

func (s *Store) needs(subject name.Host) bool {
	return s.files.find(subject) == nil && s.hosts.NeedsSubject(subject, s.authority.hasWildcards())
}
