package config

import (
	"path/filepath"
	"strings"
)

// Database returns the database that Load would name, or FromEnv if path is empty, or
// Sandbox if sandbox is set. It reads no other key, and so needs none of the secrets.
func Database(path string, sandbox bool, env Env) (string, error) {
	r, root := &reader{env: env, sources: sources{}}, &node{}
	if path != "" {
		var err error
		if root, err = r.open(path); err != nil {
			return "", err
		}
	}
	database, n := root.resolve(Default().Database), env.node("database", "MAILOVER_DATABASE")
	if !n.given() {
		n = root.child("database")
	}
	r.expand(n)
	if r.database(n, &database); sandbox {
		database = sandboxDatabase(database)
	}
	return database, r.err()
}

func sandboxDatabase(path string) string {
	ext := filepath.Ext(path)
	return strings.TrimSuffix(path, ext) + "-sandbox" + ext
}
