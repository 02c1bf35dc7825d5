// Package cli is the torpor command line. [cli.root] lists every command, and
// each has its own file or shares one with its family.
//
// Almost every command is a call to a node's API. The exceptions run a node in this process
// (serve, try), or work on this machine's files (init, check, install, restore).
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/store/statedir"
)

// The exit statuses.
const (
	exitDone    = 0
	exitFailed  = 1
	exitInvalid = 2
)

// cli holds the state of one run of the program.
type cli struct {
	stdin    io.Reader
	out      *printer // standard output, for results
	progress *printer // standard error, for everything else

	given *client.Client // the node that [Call] was given; nil under [Main]

	stateFlag string
	json      bool
	began     bool // the command line was accepted, so an error is not one of usage
}

// Main runs one command and returns its exit status.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	c := &cli{stdin: stdin, out: &printer{w: stdout}, progress: &printer{w: stderr}}
	return c.execute(context.Background(), args)
}

// Call is [Main] for a caller that has a client already. The command calls that client's node,
// whatever the environment says. It handles no signals: the end of ctx interrupts it instead.
func Call(ctx context.Context, node *client.Client, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	c := &cli{stdin: stdin, out: &printer{w: stdout}, progress: &printer{w: stderr}, given: node}
	return c.execute(ctx, args)
}

// interruptible returns a context that ends when the user interrupts the command.
func (c *cli) interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	if c.given != nil {
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
}

func (c *cli) execute(ctx context.Context, args []string) int {
	root := c.root()
	root.SetArgs(args)
	root.SetOut(c.out.w)
	root.SetErr(c.progress.w)
	cmd, err := root.ExecuteContextC(ctx)
	if err = cmp.Or(err, c.out.failure()); err == nil {
		return exitDone
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	c.progress.linef("torpor: %v", err)
	if !c.began {
		c.progress.linef("Usage: %s\nRun `%s --help` for more.", cmd.UseLine(), cmd.CommandPath())
		return exitInvalid
	}
	if fault.KindOf(err) == fault.Invalid {
		return exitInvalid
	}
	return exitFailed
}

func (c *cli) root() *cobra.Command {
	root := &cobra.Command{
		Use:           "torpor",
		Short:         "Host web apps on your own machine, and run each only while it is needed",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		// Cobra calls this once it has accepted each flag and the number of arguments, but before it checks flags that exclude each other.
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := cmd.ValidateFlagGroups()
			c.began = err == nil
			return err
		},
	}
	root.PersistentFlags().StringVar(&c.stateFlag, "state", "",
		"the node's state `directory` (default: $TORPOR_STATE, else /var/lib/torpor for root, else ~/.local/state/torpor)")
	_ = root.MarkPersistentFlagDirname("state") // It fails only for an unknown flag.

	addGroup(root, "Run a node:", c.serve(), c.try(), c.upgrade(), c.autosleep(), c.token(), c.backup(), c.restore(), c.keys(), c.cert(), c.node(), c.move())
	addGroup(root, "Set up a machine:", c.machineCommands()...)
	addGroup(root, "Deploy:", c.init(), c.check(), c.deploy(), c.compose(), c.ship(), c.promote(), c.rollback(), c.retry(), c.releases(), c.channel())
	addGroup(root, "Manage:", c.config(), c.env(), c.instance(), c.data(), c.db(), c.rm(), c.app())
	addGroup(root, "Look:", c.ls(), c.status(), c.why(), c.logs(), c.events(), c.savings(), c.usage(), c.console())
	addGroup(root, "Background work:", c.schedule(), c.exec())
	addGroup(root, "Tell an instance to:", c.orders()...)
	root.AddCommand(c.version())
	rewordArgumentErrors(root)
	return root
}

// rewordArgumentErrors replaces cobra's "accepts 1 arg(s), received 0" in every command below parent.
// The usage line that follows the error shows which arguments the command takes.
func rewordArgumentErrors(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		rewordArgumentErrors(cmd)
		accepts := cmd.Args
		if accepts == nil || cmd.HasSubCommands() { // Cobra's "unknown command" is right for a family.
			continue
		}
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			switch err := accepts(cmd, args); {
			case err == nil || cobra.OnlyValidArgs(cmd, args) != nil: // Cobra's error names a wrong value.
				return err
			case acceptsFewer(cmd, accepts, args):
				return errors.New("there are too many arguments")
			}
			return errors.New("an argument is missing")
		}
	}
}

func acceptsFewer(cmd *cobra.Command, accepts cobra.PositionalArgs, args []string) bool {
	for count := range args {
		if accepts(cmd, args[:count]) == nil {
			return true
		}
	}
	return false
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// family returns a command that only groups subcommands.
func family(use, short string, members ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return fault.Invalid.Errorf("%s needs a subcommand\n\n%s", use, cmd.UsageString())
		},
	}
	cmd.AddCommand(members...)
	return cmd
}

// withJSON gives a command the --json flag.
func (c *cli) withJSON(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&c.json, "json", false, "print JSON")
	return cmd
}

func (c *cli) stateDir() (statedir.Dir, error) {
	dir := cmp.Or(c.stateFlag, os.Getenv("TORPOR_STATE"))
	if dir == "" {
		return statedir.Default()
	}
	abs, err := filepath.Abs(dir)
	return statedir.Dir(abs), err
}

// ownStateDir returns the state directory for a command that works on the
// node's files, and so cannot use TORPOR_URL.
func (c *cli) ownStateDir() (statedir.Dir, error) {
	if os.Getenv("TORPOR_URL") != "" {
		return "", fault.Invalid.Errorf("TORPOR_URL is set, but this works on the node's files: run it on that machine")
	}
	return c.stateDir()
}

func (c *cli) client() (*client.Client, error) {
	if c.given != nil {
		return c.given, nil
	}
	if address := os.Getenv("TORPOR_URL"); address != "" {
		if c.stateFlag != "" { // Refuse, because a guess could send the command to the wrong node.
			return nil, fault.Invalid.Errorf("--state names a node on this machine, and TORPOR_URL another: leave one out")
		}
		return client.NewRemote(address, os.Getenv("TORPOR_API_TOKEN"))
	}
	dir, err := c.stateDir()
	if err != nil {
		return nil, err
	}
	return client.New(dir), nil
}

// calling makes a command's RunE from a function that calls the node. parse reads the first argument as the
// command's subject, such as an app or an instance. With no argument, the subject is the zero value.
func calling[S any](c *cli, parse func(string) (S, error),
	run func(cmd *cobra.Command, node *client.Client, subject S, rest []string) error,
) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) (err error) {
		var subject S
		if len(args) > 0 {
			if subject, err = parse(args[0]); err != nil {
				return err
			}
			args = args[1:]
		}
		node, err := c.client()
		if err != nil {
			return err
		}
		return run(cmd, node, subject, args)
	}
}

// openInput opens a file that the user named, or standard input for "-".
func (c *cli) openInput(path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(c.stdin), nil
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, fault.Invalid.Errorf("%w", err)
	}
	return f, nil
}

// readInput reads what openInput opens. It reads up to one byte past limit, so
// that the caller can tell that the input is too long.
func (c *cli) readInput(path string, limit int64) ([]byte, error) {
	r, err := c.openInput(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }()
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return nil, fault.Invalid.Errorf("%w", pathErr)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return data, nil
}
