package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/core/envfile"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

const mask = "********"

func (c *cli) env() *cobra.Command {
	cmd := family("env", "Keep an app's secrets", c.envSet(), c.envUnset(), c.envImport(), c.envList())
	cmd.Long = "Keep secrets, which are sealed at rest and given to launches as environment variables.\n" +
		"NAME is an app, for all its instances, or APP/NAME for one. A change restarts awake instances as a\n" +
		"deploy would. If the new values fail, they go back to the last values that worked."
	return cmd
}

// scopeParser gives a command the --previews flag, and returns a function that
// reads its first argument as a scope of secrets.
func scopeParser(cmd *cobra.Command) func(string) (name.Instance, error) {
	previews := cmd.Flags().Bool("previews", false, "for all of the app's previews, which have none of its other secrets")
	return func(text string) (name.Instance, error) {
		scope, err := name.ParseInstance(text)
		switch {
		case err != nil || !*previews:
			return scope, err
		case !scope.IsDefault():
			return "", fault.Invalid.Errorf("--previews is for an app: give %s, or leave it out for %s alone", scope.App(), scope)
		}
		return scope.App().Previews(), nil
	}
}

func describeScope(scope name.Instance) string {
	if scope == scope.App().Previews() {
		return "the previews of " + string(scope.App())
	}
	return string(scope)
}

// envChange makes the RunE of a command that changes secrets. read turns the
// command's arguments into the change.
func (c *cli) envChange(cmd *cobra.Command, read func(args []string) (types.EnvChange, error)) *cobra.Command {
	var stage bool
	cmd.Flags().BoolVar(&stage, "stage", false, "take effect at the next deploy")
	cmd.RunE = calling(c, scopeParser(cmd), func(cmd *cobra.Command, node *client.Client, scope name.Instance, args []string) error {
		change, err := read(args)
		if err != nil {
			return err
		}
		change.Stage = stage
		result, err := node.ChangeEnv(cmd.Context(), scope, change)
		if err != nil {
			return err
		}
		if h := result.Halt; h != nil {
			c.progress.linef("note: %s. This change does not lift that halt. %s", h.Summary(), h.Remedy)
		}
		if len(result.Skipped) > 0 {
			c.note("passed over " + human.And(result.Skipped) + ", which torpor sets itself")
		}
		count := human.Count(len(change.Set)+len(change.Unset)-len(result.Skipped), "variable", "variables")
		switch {
		case !result.Changed:
			c.out.linef("nothing changed for %s", describeScope(scope))
			return nil
		case stage:
			c.out.linef("staged %s for the next deploy of %s", count, scope.App())
			return nil
		}
		c.out.linef("changed %s for %s", count, describeScope(scope))
		watched := types.ProgressQuery{App: scope.App(), Since: result.At}
		if !scope.IsShared() {
			watched.Instance = scope
		}
		_, err = c.watchAloud(cmd.Context(), node, watched, following{timeout: defaultWatchTimeout})
		return err
	})
	return cmd
}

func (c *cli) envSet() *cobra.Command {
	var fromStdin bool
	cmd := c.envChange(&cobra.Command{
		Use: "set NAME KEY=VALUE...", Short: "Set secrets",
		Example: "  torpor env set blog API_KEY=abc123\n  torpor env set blog TLS_KEY --stdin < key.pem\n  torpor env set blog --stdin < .env",
		Args:    cobra.MinimumNArgs(1), ValidArgsFunction: c.completeInstances,
	}, func(args []string) (types.EnvChange, error) {
		switch {
		case !fromStdin:
			return parseAssignments(args)
		case len(args) == 0:
			return c.readEnvFile("-")
		case len(args) > 1 || strings.Contains(args[0], "="):
			return types.EnvChange{}, fault.Invalid.Errorf("with --stdin, give one KEY for a value, or none for an env file")
		}
		value, err := c.readValue()
		if err != nil {
			return types.EnvChange{}, err
		}
		return parseAssignments([]string{args[0] + "=" + value})
	})
	cmd.Flags().BoolVar(&fromStdin, "stdin", false, "read KEY's value, or with no KEY an env file, from standard input")
	return c.nameOptionalIf(cmd, beginsWith(isVariable))
}

func parseAssignments(args []string) (types.EnvChange, error) {
	change := types.EnvChange{Set: make(map[string]string)}
	if len(args) == 0 {
		return change, fault.Invalid.Errorf("give at least one KEY=VALUE")
	}
	for n, arg := range args {
		key, value, ok := strings.Cut(arg, "=")
		if !ok { // The argument may be a secret, so the error does not quote it.
			return change, fault.Invalid.Errorf("variable %d has no =: write KEY=VALUE, or KEY --stdin", n+1)
		}
		// Check here as well as on the node. JSON would silently change a value that is not UTF-8.
		if err := name.CheckVariable(key, value); err != nil {
			return change, err
		}
		change.Set[key] = value
	}
	return change, nil
}

// readValue reads a value from standard input, byte for byte. If the value is a single
// line, it drops the final newline, which echo or the keyboard added.
func (c *cli) readValue() (string, error) {
	data, err := c.readInput("-", envfile.MaxSize)
	value := string(data)
	if line, rest, found := strings.Cut(value, "\n"); found && rest == "" {
		value = strings.TrimSuffix(line, "\r")
	}
	return value, err
}

func (c *cli) readEnvFile(path string) (change types.EnvChange, err error) {
	data, err := c.readInput(path, envfile.MaxSize)
	if err == nil {
		change.Set, err = envfile.Parse(path, data)
	}
	for key := range change.Set { // Ask only if need be, because an older node refuses the field.
		change.SkipReserved = change.SkipReserved || name.CheckProcessVariable(key) != nil
	}
	return change, err
}

func (c *cli) envUnset() *cobra.Command {
	return c.nameOptionalIf(c.envChange(&cobra.Command{
		Use: "unset NAME KEY...", Short: "Remove secrets",
		Args: cobra.MinimumNArgs(2), ValidArgsFunction: c.completeInstances,
	}, func(keys []string) (types.EnvChange, error) {
		return types.EnvChange{Unset: keys}, nil
	}), beginsWith(isVariable))
}

func (c *cli) envImport() *cobra.Command {
	return c.nameOptional(c.envChange(&cobra.Command{
		Use: "import NAME FILE", Short: "Set the secrets in an env file; - is standard input",
		Args: cobra.ExactArgs(2), ValidArgsFunction: thenFile(c.completeInstances),
	}, func(args []string) (types.EnvChange, error) { return c.readEnvFile(args[0]) }))
}

func (c *cli) envList() *cobra.Command {
	var reveal bool
	cmd := c.withJSON(&cobra.Command{
		Use: "ls NAME", Short: "List secrets",
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeInstances,
	})
	cmd.RunE = calling(c, scopeParser(cmd), func(cmd *cobra.Command, node *client.Client, scope name.Instance, _ []string) error {
		variables, err := node.Env(cmd.Context(), scope, reveal)
		if err != nil {
			return err
		}
		values := make(map[string]string)
		for _, v := range variables {
			values[v.Name] = mask
			if v.Value != nil {
				values[v.Name] = *v.Value
			}
		}
		return show(c, values, func() {
			for _, v := range variables {
				note := ""
				if v.Staged {
					note = "  # staged"
				}
				c.out.linef("%s=%s%s", v.Name, quoteValue(values[v.Name]), note)
			}
		})
	})
	cmd.Flags().BoolVar(&reveal, "reveal", false, "show the values")
	return c.nameOptional(cmd)
}

var valueEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "\n", `\n`, "\r", `\r`, "\t", `\t`)

// quoteValue quotes a value as an env file would.
func quoteValue(value string) string {
	if escaped := valueEscaper.Replace(value); escaped != value || strings.ContainsAny(value, " #'`") {
		return `"` + escaped + `"`
	}
	return value
}
