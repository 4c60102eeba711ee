package dbtest

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/mailover/mailover/internal/pgserver"
)

// Pooled returns a URL that leads to a database of Postgres's through a private PgBouncer,
// which gives each transaction whatever connection is free and carries no notification.
func Pooled(t testing.TB, database string) string {
	t.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		Lack(t, "pgbouncer")
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	server, err := pgx.ParseConfig(database)
	must(err)
	schema := server.RuntimeParams["search_path"]
	Exec(t, database, `CREATE SCHEMA `+schema)
	dir, err := pgserver.Folder()
	must(err)
	t.Cleanup(func() { must(os.RemoveAll(dir)) })
	port, err := pgserver.FreePort()
	must(err)
	must(os.WriteFile(filepath.Join(dir, "pgbouncer.ini"), fmt.Appendf(nil, `[databases]
mail = host=%s port=%d dbname=%s user=%s password='%s' connect_query='SET search_path = %s'
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_round_robin = 1
default_pool_size = 3
`, server.Host, server.Port, server.Database, server.User, server.Password, schema, port), 0o644)) // the folder is private

	cmd := pgserver.Command(dir, program, "pgbouncer.ini")
	must(cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // it was killed
	})
	pooled := url.URL{Scheme: "postgres", User: url.User("any"), Host: net.JoinHostPort("127.0.0.1", port), Path: "mail"}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for ; ; time.Sleep(20 * time.Millisecond) {
		if conn, err := pgx.Connect(ctx, pooled.String()); err == nil {
			must(conn.Close(ctx))
			return pooled.String()
		}
		must(ctx.Err())
	}
}
