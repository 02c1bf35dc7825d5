package node

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/ingress/accesslog"
	"github.com/torpor-host/torpor/internal/ingress/certs"
	"github.com/torpor-host/torpor/internal/server/upgrade"
	"github.com/torpor-host/torpor/internal/store/route"
)

// EdgeConfig holds the settings for how visitors reach the node.
type EdgeConfig struct {
	HTTP    string // the edge's address
	HTTPS   string // the edge's address for TLS; empty for no HTTPS
	Domain  name.Host
	APIHost name.Host // empty for none

	TLSCerts []string
	TLSKeys  []string // one for each of TLSCerts
	ACME     certs.ACME

	PublicScheme   string // if empty, https when there is TLS
	PublicPort     int    // if zero, the port of the scheme's listener
	TrustedProxies manifest.Networks

	AccessLog    string // a path; empty for none
	MaxAccessLog int64

	MaxConnections int
	MaxHeader      int64
	HeaderTimeout  time.Duration

	passed []upgrade.Passed // set by [Config.UsePassed]
}

func defaultEdge() EdgeConfig {
	return EdgeConfig{
		HTTP: "127.0.0.1:8080", Domain: "localhost", MaxAccessLog: 1 << 30,
		MaxConnections: 30_000, MaxHeader: 64 << 10, HeaderTimeout: 30 * time.Second,
	}
}

// check validates as much as it can without a lock, a listener or any side effect.
func (c EdgeConfig) check() error {
	if err := errors.Join(c.checkCombination(), c.checkAccessLog()); err != nil {
		return fault.Invalid.Errorf("%w", err)
	}
	if c.HTTPS == "" {
		return nil
	}
	if _, err := certs.Open(c.certificates()); err != nil {
		return fault.Invalid.Errorf("%w", err)
	}
	return nil
}

func (c EdgeConfig) checkCombination() error {
	switch {
	case len(c.TLSCerts) != len(c.TLSKeys):
		return fmt.Errorf("there are %d of --tls-cert and %d of --tls-key: give each certificate its key, in the same order", len(c.TLSCerts), len(c.TLSKeys))
	case c.HTTPS == "" && (len(c.TLSCerts) > 0 || c.ACME != certs.ACME{}):
		return errors.New("the --tls- and --acme- settings have no use without HTTPS: add --https :443")
	case c.HTTPS == "" && c.APIHost != "" && len(c.TrustedProxies) == 0:
		return errors.New("--api-host is served only over TLS: add --https, or --trusted-proxy for a proxy that ends TLS")
	}
	return nil
}

func (c EdgeConfig) checkAccessLog() error {
	if c.AccessLog == "" {
		return nil
	}
	if err := accesslog.Check(c.AccessLog); err != nil {
		return fmt.Errorf("--access-log: %w", err)
	}
	return nil
}

// ordersCertificates reports whether the node may contact a certificate authority. A node that
// was given certificates does so only if it also has an --acme- setting.
func (c EdgeConfig) ordersCertificates() bool {
	return c.HTTPS != "" && (len(c.TLSCerts) == 0 || c.ACME != certs.ACME{})
}

// certificates returns the part of the certificate store's configuration that comes from the settings.
func (c EdgeConfig) certificates() (cfg certs.Config) {
	for i, cert := range c.TLSCerts {
		cfg.Files = append(cfg.Files, certs.Pair{Cert: cert, Key: c.TLSKeys[i]})
	}
	if c.ordersCertificates() {
		cfg.ACME = &c.ACME
	}
	return cfg
}

// site returns how visitors address an edge that listens on these ports. With no TLS, tlsPort is zero.
func (c EdgeConfig) site(plainPort, tlsPort int) route.Site {
	site := route.Site{Domain: c.Domain, APIHost: c.APIHost, Port: cmp.Or(c.PublicPort, plainPort)}
	if c.PublicScheme == "https" || c.PublicScheme == "" && c.HTTPS != "" {
		site.HTTPS, site.Port = true, cmp.Or(c.PublicPort, tlsPort, 443)
	}
	return site
}

// connectionLimit returns how many visitors' connections may be open. Each needs a second descriptor
// to reach its app, and a fifth of the descriptors are left for the node itself.
func (c EdgeConfig) connectionLimit() int {
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil {
		return c.MaxConnections
	}
	return int(min(uint64(c.MaxConnections), files.Cur/5*2))
}
