package doctor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/internal/core/name"
)

const (
	// sampleSize is how many hosts of each kind are looked up.
	sampleSize    = 50
	lookupsAtOnce = 20
	// lookupTimeout bounds all the lookups together.
	lookupTimeout = 20 * time.Second
	// probeLabel stands for the * of a wildcard.
	probeLabel = "torpor-doctor"
)

// hostSample keeps the first few of any number of hosts.
type hostSample struct {
	hosts   []name.Host
	skipped int
}

func (s *hostSample) add(hosts ...name.Host) {
	for _, host := range hosts {
		switch {
		case isLocal(host) || host == name.AnyHost:
		case len(s.hosts) < sampleSize:
			s.hosts = append(s.hosts, host)
		default:
			s.skipped++
		}
	}
}

// isLocal reports whether browsers resolve a host to their own machine, without DNS.
func isLocal(host name.Host) bool { return strings.HasSuffix("."+string(host), ".localhost") }

// AddHost adds a host name of the node itself.
func (p *Subject) AddHost(host name.Host) { p.custom.add(host) }

func (p Subject) checkNames(ctx context.Context) []Finding {
	hosts := slices.Concat(p.custom.hosts, p.derived.hosts)
	if !isLocal(p.Domain) {
		hosts = slices.Insert(hosts, 0, "*."+p.Domain)
	}
	if len(hosts) == 0 {
		return []Finding{ok("names under localhost need none, and work only on this machine")}
	}
	own, err := ownAddresses()
	if err != nil {
		return []Finding{warn("this machine's addresses are unknown: "+err.Error(), "compare the DNS records with `ip address`")}
	}
	findings := p.lookUpAll(ctx, hosts, own)
	if !isLocal(p.Domain) && len(p.derived.hosts) > 0 && findings[0].Verdict == Fail {
		findings[0].Verdict = Warn // This is only a warning, since the apps may have DNS records of their own, which are checked too.
	}
	findings = slices.DeleteFunc(findings, func(f Finding) bool { return f.Verdict == OK })
	if good := len(hosts) - len(findings); good > 0 {
		detail := fmt.Sprintf("names that lead here: %d of %d", good, len(hosts))
		if skipped := p.custom.skipped + p.derived.skipped; skipped > 0 {
			detail += fmt.Sprintf("; %d more were not looked up", skipped)
		}
		findings = append(findings, ok(detail))
	}
	return findings
}

func (p Subject) lookUpAll(ctx context.Context, hosts []name.Host, own []netip.Addr) []Finding {
	resolver := net.DefaultResolver
	if p.Resolver != "" {
		resolver = &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, p.Resolver)
		}}
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	findings := make([]Finding, len(hosts))
	var lookups errgroup.Group
	lookups.SetLimit(lookupsAtOnce)
	for n, host := range hosts {
		lookups.Go(func() error {
			// The trailing dot keeps the machine's search domains from being tried.
			found, err := resolver.LookupNetIP(ctx, "ip", strings.Replace(string(host), "*", probeLabel, 1)+".")
			findings[n] = p.judgeName(host, found, err, own)
			return nil
		})
	}
	_ = lookups.Wait() // No lookup returns an error.
	return findings
}

func (p Subject) judgeName(host name.Host, found []netip.Addr, err error, own []netip.Addr) Finding {
	if failure, _ := errors.AsType[*net.DNSError](err); failure != nil && failure.IsNotFound {
		return fail(string(host)+" has no address", "add an A or AAAA record for it, with this machine's public address")
	}
	if err != nil {
		return fail(fmt.Sprintf("%s cannot be looked up: %v", host, err), "check /etc/resolv.conf and the domain's name servers, or give --resolver")
	}
	var foreign []netip.Addr
	for _, address := range found {
		address = address.Unmap()
		if !address.IsLoopback() && !slices.Contains(own, address) {
			foreign = append(foreign, address)
		}
	}
	if len(foreign) == 0 || p.Proxied {
		return ok("")
	}
	return warn(fmt.Sprintf("%s leads to %s, which is on none of this machine's interfaces", host, list(foreign)),
		"correct the record, unless that address is forwarded here, as a cloud's public address or a CDN is")
}

func ownAddresses() (own []netip.Addr, _ error) {
	all, err := net.InterfaceAddrs()
	for _, address := range all {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			own = append(own, prefix.Addr())
		}
	}
	return own, err
}
