package deliverylog

import (
	"context"
	"errors"
	"fmt"

	"github.com/mailover/mailover/deliverylog/internal/engine"
	"github.com/mailover/mailover/deliverylog/internal/postgres"
	"github.com/mailover/mailover/deliverylog/internal/sqlite"
)

// Backup writes a checked copy of a log, which may be in use, to a private SQLite file.
// The error matches fs.ErrExist if that file is there and overwrite is not set. The copy
// is marked as one: see Restoration.
func Backup(ctx context.Context, database, to string, overwrite bool) (err error) {
	if postgres.IsURL(database) {
		err = sqlite.BackupFrom(ctx, to, overwrite, func(draft engine.Database) error {
			from, err := postgres.OpenAsItIs(ctx, database)
			if err != nil {
				return err
			}
			return errors.Join(copyLog(ctx, from, draft, func(int, int) {}), from.Close())
		})
	} else {
		err = sqlite.Backup(ctx, database, to, overwrite)
	}
	if err != nil {
		return fmt.Errorf("back up %s: %w", DatabaseName(database), err)
	}
	return nil
}
