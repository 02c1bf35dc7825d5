package main

import "testing"

func TestCPUTimeIsUserPlusSystem(t *testing.T) {
	const stat = "42 (a (b) c) S 1 42 42 0 -1 4194560 900 0 0 0 150 25 7 9 20 0 8 0 1234\n"
	if got, err := parseCPUSeconds(stat); err != nil || got != 1.75 {
		t.Errorf("got %v, %v; want 1.75", got, err)
	}
	if _, err := parseCPUSeconds("42 (cut) S 1"); err == nil {
		t.Error("a line with no times was accepted")
	}
}

func TestMemoryIsReadByItsKey(t *testing.T) {
	const status = "VmRSS:\t    9000 kB\nRssAnon:\t    1536 kB\nRssFile:\t    7464 kB\n"
	if got, err := parseMiB(status, "RssAnon"); err != nil || got != 1.5 {
		t.Errorf("got %v, %v; want 1.5", got, err)
	}
	if _, err := parseMiB(status, "Rss"); err == nil {
		t.Error("a missing key was accepted")
	}
}
