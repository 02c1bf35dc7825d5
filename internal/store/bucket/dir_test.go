package bucket_test

import (
	"path/filepath"
	"testing"

	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/bucket/buckettest"
)

func TestDirKeepsTheContract(t *testing.T) {
	buckettest.Run(t, bucket.Dir(filepath.Join(t.TempDir(), "not", "yet")))
}
