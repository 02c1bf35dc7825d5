package cli

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/cli/database"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

// discardTimeout bounds the removal of a dump whose import has failed.
const discardTimeout = 10 * time.Second

func (c *cli) db() *cobra.Command {
	cmd := family("db", "Make a database for an app, and open, dump or import it", c.dbCreate(), c.dbDetach(), c.dbShell(), c.dbDump(), c.dbImport())
	cmd.Long = "Make a database for an app, and open, dump or import it. A database is an app, which `ls`, `logs`, `data` and\n" +
		"`app rm` work on too. Where NAME is a database, NAME/acme is the one of the tenant or preview acme."
	return cmd
}

// databaseInstance is one instance of a database, on a node.
type databaseInstance struct {
	database.Recipe
	name name.Instance
	node *client.Client
}

// withDatabase gives a command a RunE that takes its first argument as an instance of a database.
func (c *cli) withDatabase(cmd *cobra.Command, run func(ctx context.Context, db databaseInstance, args []string) error) *cobra.Command {
	cmd.ValidArgsFunction = c.completeInstances
	cmd.RunE = calling(c, name.ParseInstance, func(cmd *cobra.Command, node *client.Client, n name.Instance, args []string) error {
		status, err := node.Status(cmd.Context(), n)
		switch {
		case fault.KindOf(err) == fault.NotFound && !n.IsDefault():
			return fmt.Errorf("%w\nA tenant's or a preview's database is made when that instance first starts, as with `torpor wake`", err)
		case err != nil:
			return err
		case status.Database == "":
			return fault.Invalid.Errorf("%s is not a database: give the NAME that `torpor db create` was given", n)
		}
		recipe, err := database.For(status.Database)
		if err != nil {
			return err
		}
		return run(cmd.Context(), databaseInstance{Recipe: recipe, name: n, node: node}, args)
	})
	return cmd
}

// run runs one of the recipe's commands. If the command fails, it has said why on stderr.
func (db databaseInstance) run(ctx context.Context, command []string, stdin io.Reader, stdout, stderr io.Writer) error {
	status, err := db.node.Exec(ctx, db.name, command, stdin, stdout, stderr)
	if err == nil && status != 0 {
		return fault.Failed.Errorf("the command ended with status %d", status)
	}
	return err
}

func (c *cli) dbShell() *cobra.Command {
	return c.withDatabase(&cobra.Command{
		Use: "shell NAME [-- ARGUMENT...]", Short: "Run psql, mariadb or redis-cli on a database",
		Example: "  torpor db shell db\n  torpor db shell db/acme -- -c 'SELECT count(*) FROM users'",
		Args:    cobra.MinimumNArgs(1),
	}, func(ctx context.Context, db databaseInstance, args []string) error {
		stdout, isFile := c.out.w.(*os.File)
		return c.runOnInstance(ctx, db.node, db.name, db.Shell(args), isTerminal(c.stdin) && isFile && isTerminal(stdout))
	})
}

func (c *cli) dbDump() *cobra.Command {
	return c.withDatabase(&cobra.Command{
		Use: "dump NAME [FILE]", Short: "Write a database as SQL, or Redis as an RDB file, to FILE or to standard output",
		Args: cobra.RangeArgs(1, 2),
	}, func(ctx context.Context, db databaseInstance, args []string) error {
		ctx, stop := c.interruptible(ctx)
		defer stop()
		dump := func(w io.Writer) error {
			if err := db.run(ctx, db.Dump(), strings.NewReader(""), w, c.progress); err != nil {
				return fmt.Errorf("dump %s: %w", db.name, err)
			}
			return nil
		}
		if len(args) == 0 || args[0] == "-" {
			return dump(c.out)
		}
		return replaceFile(args[0], dump)
	})
}

// replaceFile writes a private file. A file that is at path already is replaced only once the new one is complete.
func replaceFile(path string, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fault.Invalid.Errorf("%s is not a regular file: name a file, or leave it out to write to standard output", path)
	}
	draft, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-")
	if err != nil {
		return fault.Invalid.Errorf("write %s: %w", path, errors.Unwrap(err))
	}
	if err = errors.Join(write(draft), draft.Sync(), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	return nil
}

func (c *cli) dbImport() *cobra.Command {
	return c.withDatabase(&cobra.Command{
		Use: "import NAME [FILE]", Short: "Replace a database's content with a dump, from FILE or from standard input",
		Long: "Replace a database's content with a dump, from FILE or from standard input. It takes SQL, pg_dump's custom format\n" +
			"or an RDB file, gzipped or not. A snapshot is taken first, and a dump that does not load changes nothing.",
		Args: cobra.RangeArgs(1, 2),
	}, func(ctx context.Context, db databaseInstance, args []string) error {
		if len(args) == 0 && isTerminal(c.stdin) {
			return fault.Invalid.Errorf("name the dump's file, or send the dump to standard input")
		}
		file, err := c.openInput(append(args, "-")[0])
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		dump, err := openDump(file)
		if err != nil {
			return err
		}
		ctx, stop := c.interruptible(ctx)
		defer stop()
		return c.importDump(ctx, db, dump)
	})
}

// openDump refuses an empty dump, and unpacks a gzipped one.
func openDump(r io.Reader) (io.Reader, error) {
	const gzipMagic = "\x1f\x8b"
	dump := bufio.NewReader(r)
	if start, _ := dump.Peek(len(gzipMagic)); string(start) == gzipMagic { // An error comes again below.
		unzipped, err := gzip.NewReader(dump)
		if err != nil {
			return nil, fault.Invalid.Errorf("read the dump: %w", err)
		}
		dump = bufio.NewReader(unzipped)
	}
	switch _, err := dump.Peek(1); {
	case errors.Is(err, io.EOF):
		return nil, fault.Invalid.Errorf("the dump is empty, so nothing was changed")
	case err != nil:
		return nil, fault.Invalid.Errorf("read the dump: %w", err)
	}
	return dump, nil
}

func (c *cli) importDump(ctx context.Context, db databaseInstance, dump io.Reader) error {
	snapshot, err := db.node.TakeSnapshot(ctx, db.name)
	if err != nil {
		return fmt.Errorf("take a snapshot first: %w; nothing was changed", err)
	}
	upload := name.NewID()
	if err := db.receive(ctx, upload, dump, c.progress); err != nil {
		db.discard(ctx, upload)
		return fmt.Errorf("upload the dump: %w; nothing was changed", err)
	}
	undo := fmt.Sprintf("`torpor data restore %s %s` goes back to before the import", db.name, snapshot.ID)
	err = db.run(ctx, db.Load(upload), strings.NewReader(""), c.progress, c.progress)
	if err == nil && db.LoadsAtStart {
		_, err = db.node.Do(ctx, db.name, types.Restart)
	}
	if err != nil {
		db.discard(ctx, upload)
		return fmt.Errorf("import into %s: %w; %s", db.name, err, undo)
	}
	c.out.linef("%s: imported; %s", db.name, undo)
	return nil
}

// receive stores a dump beside the database. It succeeds only if all of the dump has been read and sent.
func (db databaseInstance) receive(ctx context.Context, upload name.ID, dump io.Reader, stderr io.Writer) error {
	return pipe(func(w io.Writer) error {
		_, err := io.Copy(w, dump)
		return err
	}, func(r io.Reader) error {
		return db.run(ctx, db.Receive(upload), r, stderr, stderr)
	})
}

// discard removes what a failed import has left, even if ctx has ended.
func (db databaseInstance) discard(ctx context.Context, upload name.ID) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), discardTimeout)
	defer cancel()
	// The import's own error says more, and names the snapshot that has none of this.
	_ = db.run(ctx, db.Discard(upload), strings.NewReader(""), io.Discard, io.Discard)
}
