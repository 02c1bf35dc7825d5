package cli

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/node"
)

const maxJoinToken = 4 << 10

func (c *cli) node() *cobra.Command {
	return family("node", "Add, list, drain, rebalance and remove a cluster's nodes", c.nodeToken(), c.nodeJoin(), c.nodeLs(), c.nodeDrain(), c.nodeRebalance(), c.nodeRm())
}

func (c *cli) nodeToken() *cobra.Command {
	ttl := types.DefaultInvitationTTL
	var worker bool
	cmd := c.withJSON(&cobra.Command{Use: "token", Short: "Print a token with which one machine can join, and so get every key unless it is a worker", Args: cobra.NoArgs})
	cmd.Flags().Var(durationFlag(&ttl), "ttl", "how long it lasts")
	cmd.Flags().BoolVar(&worker, "worker", false, "the machine gets no key to sign with, and only its own instances' secrets")
	cmd.RunE = calling(c, name.ParseNode, func(cmd *cobra.Command, node *client.Client, _ name.Node, _ []string) error {
		made, err := node.Invite(cmd.Context(), types.InvitationRequest{TTL: manifest.Duration(ttl), Worker: worker})
		if err != nil {
			return err
		}
		return show(c, made, func() {
			c.progress.linef("run `torpor node join TOKEN` on the new machine; this token works once, until %s", made.ExpiresAt.Local().Format(time.DateTime))
			c.out.linef("%s", made.Token)
		})
	})
	return cmd
}

func (c *cli) nodeJoin() *cobra.Command {
	who := node.Identity{Peer: node.DefaultPeer}
	cmd := &cobra.Command{
		Use: "join TOKEN", Short: "Make this machine's state as a new member of a cluster",
		Long: "Make this machine's state as a new member of a cluster, and print the command that runs it.\nTOKEN may be - for standard input.",
		Args: cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			dir, err := c.ownStateDir()
			token := []byte(args[0])
			if err == nil && args[0] == "-" {
				token, err = c.readInput("-", maxJoinToken)
			}
			if err != nil {
				return err
			}
			flags, worker, err := node.Join(cmd.Context(), dir, string(token), who)
			if err != nil {
				return err
			}
			c.progress.linef("joined as %s node %s. Copy any files that the next command names to this machine, and then run it:", roleOf(worker), who.NameOrHost())
			c.out.linef("%s", commandLine(append([]string{"torpor", "serve", "--state", string(dir)}, flags...)))
			return nil
		},
	}
	addIdentitySettings(cmd.Flags(), &who)
	return cmd
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// commandLine quotes words for a shell.
func commandLine(words []string) string {
	quoted := make([]string, len(words))
	for n, word := range words {
		quoted[n] = word
		if !plainWord.MatchString(word) {
			quoted[n] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

func (c *cli) nodeLs() *cobra.Command {
	return c.withJSON(&cobra.Command{
		Use: "ls", Short: "List the nodes, as this one sees them", Args: cobra.NoArgs,
		RunE: calling(c, name.ParseNode, func(cmd *cobra.Command, node *client.Client, _ name.Node, _ []string) error {
			all, err := node.Nodes(cmd.Context())
			if err != nil {
				return err
			}
			return show(c, all, func() { c.printNodes(all) })
		}),
	})
}

func roleOf(worker bool) string {
	if worker {
		return "worker"
	}
	return "signing"
}

func (c *cli) printNodes(all types.Nodes) {
	rows := [][]string{{"NODE", "ADDRESS", "STATE", "ROLE", "LABELS", "FREE MEMORY", "INSTANCES", "REVISION", "VERSION"}}
	for _, n := range all.Nodes {
		memory, revision := "-", "-"
		if n.Version != "" { // The node has sent a report.
			memory, revision = human.Bytes(n.FreeMemory), strconv.FormatInt(n.Revision, 10)
		}
		if n.Self {
			n.Name += " (this)"
		}
		rows = append(rows, []string{
			n.Name, cmp.Or(n.Address, "-"), string(n.State), roleOf(n.Worker), cmp.Or(describeLabels(n.Labels), "-"), memory, strconv.Itoa(n.Instances), revision, cmp.Or(n.Version, "-"),
		})
	}
	c.out.table(rows)
	switch {
	case all.Trouble != "":
		c.progress.linef("warning: this may be out of date: %s", all.Trouble)
	case all.Clustered:
		c.progress.linef("etcd is reachable")
	}
}

func (c *cli) nodeRm() *cobra.Command {
	var force bool
	cmd := c.withJSON(&cobra.Command{
		Use: "rm NAME", Short: "Remove a node that has been drained, or is lost",
		Args: cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: calling(c, name.ParseNode, func(cmd *cobra.Command, node *client.Client, n name.Node, _ []string) error {
			removed, err := node.RemoveNode(cmd.Context(), n, force)
			if err != nil {
				return err
			}
			return show(c, removed, func() {
				if removed.Instances > 0 {
					c.out.linef("gave %s to other nodes, with the bucket's copy of their data", human.Count(removed.Instances, "instance", "instances"))
				}
				c.out.linef("removed node %s. %s", n, adviceAfterRemoval(removed.Worker))
			})
		}),
	})
	cmd.Flags().BoolVar(&force, "force", false, "the node is lost for good: give its instances to other nodes, with the bucket's copy of their data, which may be nothing")
	return cmd
}

func adviceAfterRemoval(worker bool) string {
	if worker {
		return "Stop it and delete its state. It had none of the cluster's keys, so they need no rotation.\n" +
			"If it was lost, stolen or broken into, revoke its access to etcd and the bucket, and change the secrets of the instances that it has run"
	}
	return "Stop it and delete its state, which still holds the cluster's keys.\n" +
		"If you cannot, or it was stolen or broken into, revoke its access to etcd and the bucket, run `torpor keys rotate --distrust`, and then change every secret"
}
