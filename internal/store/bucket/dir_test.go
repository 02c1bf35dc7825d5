package bucket_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/bucket/buckettest"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestDirKeepsTheContract(t *testing.T) {
	buckettest.Run(t, bucket.Dir(filepath.Join(t.TempDir(), "not", "yet")))
}

func TestDeleteAllLeavesNothingOfAKilledWriter(t *testing.T) {
	d := bucket.Dir(t.TempDir())
	_, err := d.Put(t.Context(), "apps/blog/head", strings.NewReader("x"), 1, bucket.Condition{})
	check.OK(t, err)
	buckettest.LeaveDraft(t, d, "apps/blog/", time.Now())
	buckettest.LeaveDraft(t, d, "apps/blog/chunks/", time.Now().Add(time.Hour)) // The writer's clock was ahead.
	check.OK(t, os.MkdirAll(filepath.Join(d.String(), "apps/blog/not/written"), 0o700))
	other := buckettest.LeaveDraft(t, d, "others/", time.Now())

	check.OK(t, bucket.DeleteAll(t.Context(), d, "apps/blog/"))
	check.Equal(t, "something is left", check.Exists(filepath.Join(d.String(), "apps")), false)
	check.Equal(t, "a draft elsewhere is left", check.Exists(other), true)
}

func TestTidySparesObjectsAndWritesThatAreUnderWay(t *testing.T) {
	d, longAgo := bucket.Dir(t.TempDir()), time.Now().Add(-time.Hour)
	_, err := d.Put(t.Context(), "blog/head", strings.NewReader("x"), 1, bucket.Condition{})
	check.OK(t, err)
	object := filepath.Join(d.String(), "blog/head")
	check.OK(t, os.Chtimes(object, longAgo, longAgo))
	abandoned := buckettest.LeaveDraft(t, d, "blog/", longAgo)
	underWay := buckettest.LeaveDraft(t, d, "blog/", time.Now())

	check.OK(t, d.Tidy(t.Context(), "blog/", 30*time.Minute))
	check.Equal(t, "the abandoned draft is left", check.Exists(abandoned), false)
	check.Equal(t, "the draft under way is left", check.Exists(underWay), true)
	check.Equal(t, "the object is left", check.Exists(object), true)
}
