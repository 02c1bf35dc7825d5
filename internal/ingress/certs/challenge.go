package certs

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"path"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3"
	"github.com/mholt/acmez/v3/acme"

	"github.com/torpor-host/torpor/internal/core/name"
)

// ChallengeProtocol is the ALPN protocol of a handshake that is an authority's challenge.
const ChallengeProtocol = acmez.ACMETLS1Protocol

// Any visitor can make a node look up another node's challenge, so lookups are bounded.
const (
	lookupsAtOnce = 8
	lookupTimeout = 5 * time.Second
)

// Proof returns the answer to an authority's HTTP challenge, if any node awaits one at that host and path.
func (s *Store) Proof(ctx context.Context, host name.Host, path string) (proof string, awaited bool) {
	challenge := s.challenge(ctx, host)
	if challenge == nil || challenge.HTTP01ResourcePath() != path {
		return "", false
	}
	return challenge.KeyAuthorization, true
}

// challengeCertificate is [Store.Proof] for a challenge in a handshake.
func (s *Store) challengeCertificate(ctx context.Context, host name.Host) (*tls.Certificate, error) {
	challenge := s.challenge(ctx, host)
	if challenge == nil {
		return nil, nil
	}
	return acmez.TLSALPN01ChallengeCert(*challenge)
}

// challenge returns a host's pending challenge, from this node or another, or nil.
func (s *Store) challenge(ctx context.Context, host name.Host) *acme.Challenge {
	if own, ok := certmagic.GetACMEChallenge(string(host)); ok {
		return &own.Challenge
	}
	if s.authority == nil || s.authority.shared == nil {
		return nil
	}
	if _, claimed := s.hosts.SubjectFor(host, false); !claimed {
		return nil
	}
	shared := s.authority.shared
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	select {
	case shared.lookups <- struct{}{}:
		defer func() { <-shared.lookups }()
	case <-ctx.Done():
		return nil
	}
	// The ordering node reports a failed challenge.
	theirs, _, _ := read[acme.Challenge](ctx, shared, challengeRecord+certmagic.StorageKeys.Safe(string(host))+".json")
	return theirs
}

// relayingStorage is certmagic's file storage, except that pending challenges
// go to the cluster's shared records, if there are any.
type relayingStorage struct {
	*certmagic.FileStorage
	authority *authority
}

func challengeRecordOf(key string) (_ string, isChallenge bool) {
	return challengeRecord + path.Base(key), path.Base(path.Dir(key)) == "challenge_tokens"
}

func (r relayingStorage) Store(ctx context.Context, key string, value []byte) error {
	record, isChallenge := challengeRecordOf(key)
	if !isChallenge {
		return r.FileStorage.Store(ctx, key, value)
	}
	var challenge acme.Challenge
	if err := json.Unmarshal(value, &challenge); err != nil || r.authority.shared == nil {
		return err
	}
	return write(ctx, r.authority.shared, record, challenge, func(*acme.Challenge) bool { return false })
}

func (r relayingStorage) Delete(ctx context.Context, key string) error {
	record, isChallenge := challengeRecordOf(key)
	if !isChallenge {
		return r.FileStorage.Delete(ctx, key)
	}
	if s := r.authority.shared; s != nil {
		// The next challenge overwrites the record, and an error would stop certmagic's cleanup.
		_ = s.records.Delete(ctx, s.prefix+record)
	}
	return nil
}
