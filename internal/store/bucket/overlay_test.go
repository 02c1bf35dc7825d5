package bucket_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/bucket/buckettest"
)

func TestOverlayKeepsTheContract(t *testing.T) {
	buckettest.Run(t, bucket.NewOverlay(bucket.Dir(t.TempDir()), t.TempDir()))
}

// contents returns every object below dir/, as KEY=CONTENT.
func contents(t *testing.T, b bucket.Bucket) string {
	t.Helper()
	var all []string
	err := b.List(t.Context(), "dir/", func(o bucket.Object) error {
		content, _, err := bucket.Read(t.Context(), b, o.Key, 10)
		all = append(all, o.Key+"="+string(content))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func TestOverlayChangesNothingBelowAndRemembersItsOwnChanges(t *testing.T) {
	below, dir := bucket.Dir(t.TempDir()), t.TempDir()
	put := func(b bucket.Bucket, key, content string, version bucket.Version) bucket.Version {
		t.Helper()
		made, err := b.Put(t.Context(), key, strings.NewReader(content), int64(len(content)), bucket.Unchanged(version))
		if err != nil {
			t.Fatal(err)
		}
		return made
	}
	first := put(below, "dir/changed", "old", "")
	for _, key := range []string{"dir/deleted", "dir/kept", "dir/remade"} {
		put(below, key, "old", "")
	}
	before := contents(t, below)

	o := bucket.NewOverlay(below, dir)
	if _, err := o.Put(t.Context(), "dir/kept", strings.NewReader(""), 0, bucket.Unchanged("")); !errors.Is(err, bucket.ErrChanged) {
		t.Errorf("making an object that exists below: got %v, want %v", err, bucket.ErrChanged)
	}
	put(o, "dir/changed", "new", first)
	if err := errors.Join(o.Delete(t.Context(), "dir/deleted"), o.Delete(t.Context(), "dir/remade")); err != nil {
		t.Fatal(err)
	}
	put(o, "dir/remade", "new", "")

	if got, want := contents(t, bucket.NewOverlay(below, dir)), "dir/changed=new dir/kept=old dir/remade=new"; got != want {
		t.Errorf("the overlay has %s, want %s", got, want)
	}
	if after := contents(t, below); after != before {
		t.Errorf("the bucket below has %s, want %s", after, before)
	}
}
