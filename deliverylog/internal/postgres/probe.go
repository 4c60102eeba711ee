package postgres

import (
	"context"
	"errors"
	"time"
)

const probeTimeout = 15 * time.Second

// Probe finds out whether a node could use a database, and changes nothing.
func Probe(ctx context.Context, database string) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	d, err := open(ctx, database, (*Database).probe)
	if err != nil {
		return err
	}
	return d.Close()
}

func (d *Database) probe(ctx context.Context) error {
	var writable, mayCreate bool
	err := d.scan(ctx, `SELECT current_setting('transaction_read_only') = 'off',
			coalesce(has_schema_privilege(current_schema(), 'CREATE'), has_database_privilege(current_database(), 'CREATE'))`,
		&writable, &mayCreate)
	switch {
	case err != nil:
		return err
	case !writable:
		return errors.New("it is read-only; name the primary server")
	case !mayCreate:
		return errors.New("no table can be created in it; " + needsOwner)
	}
	return nil
}
