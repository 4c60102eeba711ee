package migrations

import (
	"crypto/sha256"
	"fmt"
	"testing"
)

// A database that exists would never learn of an edit to a migration that it has had.
func TestReleasedMigrationsAreUnchanged(t *testing.T) {
	for name, want := range map[string]string{
		"sqlite/00001_schema.sql":   "a243680b7170fc25",
		"postgres/00001_schema.sql": "3d83e409c7b76333",
	} {
		text, err := files.ReadFile(name)
		if got := fmt.Sprintf("%.8x", sha256.Sum256(text)); err != nil || got != want {
			t.Errorf("%s has the digest %s, want %s; put a change in a new file (%v)", name, got, want, err)
		}
	}
}
