package node

import (
	"cmp"
	"errors"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/etcd"
	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// DefaultPeer is the default address on which a node listens for other nodes.
const DefaultPeer = "127.0.0.1:8082"

const (
	defaultLease = 8 * time.Second
	// minLease is the least that etcd grants by default.
	minLease = 2 * time.Second
)

// ClusterConfig holds the settings of a node that is one of several.
type ClusterConfig struct {
	Catalog etcd.Config // with no URL, the node stands alone
	Lease   time.Duration
	Identity
}

// Identity is how a node appears to other nodes.
type Identity struct {
	Name      name.Node // if empty, the node keeps its name; a new node takes the host's name
	Peer      string    // the address on which it listens for other nodes
	Advertise string    // the address at which other nodes reach it, if that is not Peer
	Labels    map[string]string
}

func (c Config) inCluster() bool { return c.Catalog.URL != "" }

func (c Config) checkCluster() error {
	switch {
	case !c.inCluster() && (c.Catalog != etcd.Config{}):
		return fault.Invalid.Errorf("the --catalog- settings have no use without --catalog etcd://HOST:PORT")
	case !c.inCluster():
		return nil
	case c.Bucket == "":
		return fault.Invalid.Errorf("--catalog needs --bucket, since releases and instances' data pass between nodes through it: give one that every node can reach")
	case c.Lease < minLease || c.Lease > membership.MaxLease || c.Lease%time.Second != 0:
		return fault.Invalid.Errorf("--lease is %s: give whole seconds, from 2s to 1h", c.Lease)
	}
	client, err := etcd.Dial(c.Catalog, 0)
	if err != nil {
		return err
	}
	address := c.Advertise
	if host, anyPort := strings.CutSuffix(c.Peer, ":0"); address == "" && anyPort {
		address = host + ":1" // Any port will do for the check. The real one is known only once the node listens.
	}
	return errors.Join(membership.CheckAddress(cmp.Or(address, c.Peer)), client.Close())
}

// record returns the node's record, given the address that it listens on.
func (i Identity) record(id name.ID, listening string) catalog.Node {
	return catalog.Node{ID: id, Name: i.Name, Address: cmp.Or(i.Advertise, listening), Labels: i.Labels}
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// NameOrHost returns the name that the user gave, or else a name made from the host's name.
func (i Identity) NameOrHost() name.Node {
	host, _ := os.Hostname() // If the host has no name, the fallback below is used.
	host, _, _ = strings.Cut(strings.ToLower(host), ".")
	made, err := name.ParseNode(strings.Trim(notInNames.ReplaceAllString(host, "-"), "-"))
	if err != nil {
		made = "node"
	}
	return cmp.Or(i.Name, made)
}

// sharedSettings returns the flags that every node of the cluster needs.
func (c Config) sharedSettings() (flags []string) {
	for _, setting := range [][2]string{
		{"--catalog", c.Catalog.URL}, {"--catalog-ca", c.Catalog.CA}, {"--catalog-cert", c.Catalog.Cert}, {"--catalog-key", c.Catalog.Key},
		{"--catalog-user", c.Catalog.User}, {"--catalog-password-file", c.Catalog.PasswordFile}, {"--bucket", c.Bucket}, {"--domain", string(c.Domain)},
	} {
		if setting[1] != "" && setting != [2]string{"--domain", string(defaultEdge().Domain)} {
			flags = append(flags, setting[:]...)
		}
	}
	return flags
}
