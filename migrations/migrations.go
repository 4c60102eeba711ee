// Package migrations embeds the SQL that creates and upgrades the database. The two
// engines have the same versions, tables, columns and indexes.
//
// A migration that has been released is never edited: a change is a new file.
package migrations

import (
	"embed"
	"io/fs"
)

//go:embed sqlite/*.sql postgres/*.sql
var files embed.FS

// SQLite returns the migrations for SQLite, named and annotated for goose.
func SQLite() (fs.FS, error) { return fs.Sub(files, "sqlite") }

// Postgres returns the same for PostgreSQL.
func Postgres() (fs.FS, error) { return fs.Sub(files, "postgres") }
