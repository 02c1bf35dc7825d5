package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/cli/detect"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
)

func (c *cli) init() *cobra.Command {
	var (
		typedName                     string
		force, onlyPrint, isContainer bool
	)
	cmd := c.withJSON(&cobra.Command{
		Use: "init [DIR]", Short: "Write a torpor.toml for the project in a directory",
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: completeDirs,
	})
	cmd.Flags().StringVar(&typedName, "name", "", "the app's `name` (default: the directory's)")
	cmd.Flags().BoolVar(&force, "force", false, "replace a torpor.toml that is there")
	cmd.Flags().BoolVar(&onlyPrint, "print", false, "print the manifest, and write nothing")
	cmd.Flags().BoolVar(&isContainer, "dockerfile", false, "run the project from its Dockerfile, whatever else it has")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		dir := dirArg(args)
		app, err := name.ParseApp(typedName)
		if !cmd.Flags().Changed("name") {
			app, err = nameAfter(dir)
		}
		if err != nil {
			return err
		}
		path := filepath.Join(dir, manifest.File)
		if _, err := os.Lstat(path); err == nil && !force && !onlyPrint {
			return fault.Invalid.Errorf("%s is there already, and is unchanged: --print shows what init would write, and --force replaces it", path)
		}
		found, err := recognise(app, dir, isContainer)
		if err != nil {
			return err
		}
		if onlyPrint {
			return c.printManifest(found)
		}
		return c.writeManifest(found, dir, force)
	}
	return cmd
}

func nameAfter(dir string) (name.App, error) {
	abs, err := filepath.Abs(dir)
	return detect.Name(filepath.Base(abs)), err
}

// recognise detects the kind of project in dir. Like a deploy, it follows no link that leads out of dir.
func recognise(app name.App, dir string, isContainer bool) (detect.Result, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return detect.Result{}, fault.Invalid.Errorf("%w", err)
	}
	defer func() { _ = root.Close() }()
	if isContainer {
		return detect.Container(app, root.FS(), os.DirFS("/"))
	}
	return detect.Project(app, root.FS(), os.DirFS("/"))
}

func (c *cli) printManifest(found detect.Result) error {
	c.warn(found.Warnings)
	return show(c, found, func() { _, _ = io.WriteString(c.out, found.Manifest) }) // The printer remembers the error.
}

func (c *cli) writeManifest(found detect.Result, dir string, force bool) error {
	path := filepath.Join(dir, manifest.File)
	if err := createFile(path, found.Manifest, force); err != nil {
		return fmt.Errorf("write the manifest: %w", err)
	}
	c.warn(found.Warnings)
	return show(c, found, func() {
		where := ""
		if dir != "." {
			where = " " + manifest.Quote(dir)
		}
		c.out.linef("Found: %s", found.Kind)
		if found.HasUnusedDockerfile {
			c.out.linef("To run it from its Dockerfile instead, repeat this command with --dockerfile --force.")
		}
		for _, db := range found.Databases {
			c.out.linef("It seems to need %s, which `%s` gives it as $%s.", db.Title, db.Command, db.Engine.Variable())
		}
		c.out.linef("Wrote %s, for the app %s. Read it, and then run one of:", path, found.Name)
		c.out.table([][]string{
			{"  torpor deploy" + where, "if a node is running"},
			{"  torpor serve " + manifest.Quote(dir), "to start one with this app"},
		})
	})
}

// createFile writes a new file. If path is a link, replace removes the link, and nothing is written through it.
func createFile(path, text string, replace bool) error {
	if replace {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
