package cgroup

import (
	"maps"
	"testing"
)

func TestOwnGroupIsFoundInEveryLayout(t *testing.T) {
	const v1 = "30 25 0:26 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
	for _, tc := range []struct {
		membership, mounts string
		want               Group
	}{
		{"0::/system.slice/a.service\n", "29 23 0:25 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n", "/sys/fs/cgroup/system.slice/a.service"},
		{"4:memory:/x\n0::/\n", v1 + "31 25 0:27 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n", "/sys/fs/cgroup/unified"},
		{"0::/docker/abc/sub\n", "9 8 0:25 /docker/abc /sys/fs/cgroup ro - cgroup2 cgroup rw\n", "/sys/fs/cgroup/sub"},
		{"0::/elsewhere\n", "9 8 0:25 /docker/abc /sys/fs/cgroup ro - cgroup2 cgroup rw\n", ""},
		{"4:memory:/x\n", v1, ""},
	} {
		if got, err := parseMembership(tc.membership, tc.mounts); got.Group != tc.want || (err == nil) != (tc.want != "") {
			t.Errorf("%q: got %q, %v; want %q", tc.membership, got, err, tc.want)
		}
	}
}

func TestControllersOfVersion1AreFoundWhereverTheyAreMounted(t *testing.T) {
	got, err := parseMembership("5:cpuset:/\n4:memory:/a/b:c\n3:cpu,cpuacct:/a\n2:pids:/unmounted\n1:name=systemd:/a\n0::/a\n", `
28 25 0:24 / /cg/cpuset rw - cgroup cgroup rw,cpuset
29 25 0:25 / /cg/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct
30 25 0:26 /a /cg/memory rw - cgroup cgroup rw,memory
31 25 0:27 / /cg/unified rw - cgroup2 cgroup2 rw
`)
	if want := (map[Controller]Group{Memory: "/cg/memory/b:c", CPU: "/cg/cpu,cpuacct/a"}); err != nil || !maps.Equal(got.V1, want) {
		t.Errorf("got %v, %v; want %v", got.V1, err, want)
	}
}

func TestTreeIsBelowTheGroupThatTheServiceManagerHasDelegated(t *testing.T) {
	const want = "/a.service/torpor-owner"
	for _, own := range []Group{"/a.service", "/a.service/" + Subgroup, want + "/node"} {
		if got := (Membership{Group: own}).Root("owner"); got != want {
			t.Errorf("from %s: got %s", own, got)
		}
	}
}
