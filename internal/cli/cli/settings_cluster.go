package cli

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/node"
)

func addClusterSettings(f *pflag.FlagSet, cfg *node.ClusterConfig) {
	// The URL is validated later, because a flag's error would quote any password in it.
	f.StringVar(&cfg.Catalog.URL, "catalog", "", "be one of a cluster whose catalog is at this `URL`: etcd://HOST:PORT[,HOST:PORT...][/PREFIX], or etcds:// for TLS")
	f.Var(fileFlag(&cfg.Catalog.CA), "catalog-ca", "use TLS to etcd, and trust this authority")
	f.Var(fileFlag(&cfg.Catalog.Cert), "catalog-cert", "use TLS to etcd, and show this certificate")
	f.Var(fileFlag(&cfg.Catalog.Key), "catalog-key", "the key of --catalog-cert")
	f.StringVar(&cfg.Catalog.User, "catalog-user", "", "log in to etcd as this `user`")
	f.Var(fileFlag(&cfg.Catalog.PasswordFile), "catalog-password-file", "the file with that user's password")
	addIdentitySettings(f, &cfg.Identity)
	f.Var(durationFlag(&cfg.Lease), "lease", "how long the node may be silent before the others count it as lost")
}

func addIdentitySettings(f *pflag.FlagSet, who *node.Identity) {
	f.Var(parsed[name.Node]{value: &who.Name, kind: "name", parse: name.ParseNode, format: asText[name.Node]},
		"name", "the node's name in a cluster (default: its present name; for a new node, the host's name)")
	f.Var(addressFlag(&who.Peer), "peer", "the address on which the node listens for other nodes")
	f.Var(addressFlag(&who.Advertise), "advertise", "the address at which other nodes reach it, if that is not --peer")
	f.Var(labelsFlag{&who.Labels}, "label", "give the node a label, as KEY=VALUE; may be repeated")
}

// labelsFlag is a flag that takes one label each time that it is given.
type labelsFlag struct{ labels *map[string]string }

func (labelsFlag) repeats()         {}
func (labelsFlag) Type() string     { return "label" }
func (f labelsFlag) String() string { return describeLabels(*f.labels) }

func (f labelsFlag) Set(text string) error {
	key, value, _ := strings.Cut(text, "=")
	if *f.labels == nil {
		*f.labels = make(map[string]string)
	}
	(*f.labels)[key] = value
	return name.CheckNodeLabel(key, value)
}

func describeLabels(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return strings.Join(pairs, ",")
}
