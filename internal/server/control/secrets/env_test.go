package secrets_test

import (
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestAwkwardValuesArriveExactly(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		values := map[string]string{"HASH": "a #b", "DOLLAR": "$HOME ${X}", "QUOTES": `it's "so"`, "LINES": "one\ntwo\n", "EQUALS": "a=b"}
		file := "\ufeff# comment\r\nexport HASH=\"a #b\"\r\nDOLLAR='$HOME ${X}'\r\nQUOTES=\"it's \\\"so\\\"\"\r\nLINES=\"one\r\ntwo\r\n\"\r\nEQUALS=a=b\r\n"
		n.Run("env", "import", "file", check.Write(t, n.Dir, "app.env", file))
		for key, value := range values {
			n.Run("env", "set", "command", key+"="+value)
			check.Equal(t, "exit status", n.Try(value, "env", "set", "piped", key, "--stdin").Status, 0)
		}
		listed := n.Run("env", "ls", "command", "--reveal")
		check.Equal(t, "exit status", n.Try(listed, "env", "set", "copied", "--stdin").Status, 0)

		for _, appName := range []string{"file", "command", "piped", "copied"} {
			n.Deploy(appName).AssertSees(values)
			check.Equal(t, "secrets of "+appName, check.Decode[map[string]string](t, n.Run("env", "ls", appName, "--json", "--reveal")), values)
		}
	})
}

func TestMalformedEnvFileIsRefusedByLine(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		n.Run("env", "set", "blog", "KEPT=1")
		complaint := n.Exits(2, "env", "import", "blog", check.Write(t, n.Dir, "app.env", "GOOD=1\nBAD=\"hunter2\n"))
		check.Contains(t, complaint, "app.env:2")
		check.Lacks(t, complaint, "hunter2")
		check.Equal(t, "secrets", n.Run("env", "ls", "blog", "--reveal"), "KEPT=1\n")
	})
}

func TestInstanceSecretsWinOverTheAppsAndThoseOverTheManifest(t *testing.T) {
	fakenode.Run(t, func(_ *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog", `env.KEY = "manifest"`)
		acme := a.Add("acme")
		n.Run("env", "set", "blog", "KEY=app")
		acme.AssertSees(map[string]string{"KEY": "app"})
		n.Run("env", "set", "blog/acme", "KEY=instance")
		acme.AssertSees(map[string]string{"KEY": "instance"})
		a.AssertSees(map[string]string{"KEY": "app"})
		n.Run("env", "unset", "blog", "KEY")
		a.AssertSees(map[string]string{"KEY": "manifest"})
		a.AssertHistory("wake swap swap")
	})
}

func TestStagedSecretWaitsForTheNextDeploy(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		n.Run("env", "set", "blog", "KEY=next", "--stage")
		check.Equal(t, "list", n.Run("env", "ls", "blog"), "KEY=********  # staged\n")
		a.Order("sleep")
		a.AssertSees(map[string]string{"KEY": ""})
		a.Deploy()
		a.AssertSees(map[string]string{"KEY": "next"})
		a.AssertHistory("wake sleep wake swap")
	})
}

func TestGoodReleaseNeverGetsSecretsStagedForOneThatFailed(t *testing.T) {
	fakenode.Run(t, func(_ *testing.T, n *fakenode.Node) {
		n.Run("env", "set", "blog", "KEY=old")
		a := n.Deploy("blog")
		n.Run("env", "set", "blog", "KEY=new", "--stage")
		a.TurnOn("fail@v2")
		a.FailsToDeploy()
		a.AssertSees(map[string]string{"KEY": "old"})
		a.Order("sleep")
		a.AssertSees(map[string]string{"KEY": "old"})
		a.Deploy()
		a.AssertSees(map[string]string{"KEY": "new"})
	})
}

func TestBrokenSecretsFallBackToTheLastThatWorked(t *testing.T) {
	t.Parallel()
	for _, swap := range []string{fakenode.ByOverlap, fakenode.ByHold} {
		t.Run(swap, func(t *testing.T) {
			fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
				a := n.Deploy("blog", swap)
				n.Run("env", "set", "blog", "KEY=1")
				visitors := a.StartPosting(2)
				check.Contains(t, n.Exits(1, "env", "set", "blog", "KEY=2", "BROKEN=1"), "told to fail", "last working secrets", "torpor env set")
				visitors.AssertAllDeliveredOnce()
				n.Stop()
				n.Start()
				a.AssertSees(map[string]string{"KEY": "1", "BROKEN": ""})

				n.Run("env", "unset", "blog", "BROKEN")
				a.AssertSees(map[string]string{"KEY": "2"})
				check.Equal(t, "halt", a.Status().Halt, nil)
			})
		})
	}
}

func TestImportPassesOverWhatTorporSets(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		file := check.Write(t, n.Dir, ".env", "PORT=3000\nHOST=0.0.0.0\nKEY=1\n")
		n.Deploy("blog")
		imported := n.Try("", "env", "import", "blog", file)
		check.Contains(t, imported.Stderr, "note: passed over HOST and PORT, which torpor sets itself")
		check.Equal(t, "result", imported.Stdout, "changed 1 variable for blog\n")
		check.Equal(t, "secrets", n.Run("env", "ls", "blog", "--reveal"), "KEY=1\n")
		check.Contains(t, n.Exits(2, "env", "set", "blog", "PORT=3000"), "torpor sets PORT itself")

		check.Contains(t, n.Exits(0, "env", "import", "undeployed", file), "passed over PORT,")
		check.Equal(t, "secrets of what may be a container", n.Run("env", "ls", "undeployed", "--reveal"), "HOST=0.0.0.0\nKEY=1\n")
	})
}
