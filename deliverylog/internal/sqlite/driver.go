//go:build cgo

package sqlite

import _ "github.com/mattn/go-sqlite3" // the driver

func checkDriver() error { return nil }
