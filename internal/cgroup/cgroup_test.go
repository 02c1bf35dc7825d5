package cgroup

import "testing"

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
		if got, err := locate(tc.membership, tc.mounts); got != tc.want || (err == nil) != (tc.want != "") {
			t.Errorf("%q: got %q, %v; want %q", tc.membership, got, err, tc.want)
		}
	}
}
