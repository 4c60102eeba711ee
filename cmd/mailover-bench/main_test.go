package main

import (
	"log"
	"os"
	"sync"
	"testing"
)

var built struct {
	sync.Once
	dir, binary string
	err         error
}

func TestMain(m *testing.M) {
	var err error
	if built.dir, err = os.MkdirTemp("", "mailover-bench-test-"); err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(built.dir) }()
	m.Run()
}

// builtGateway builds it once for all tests.
func builtGateway(t *testing.T) string {
	t.Helper()
	built.Do(func() { built.binary, built.err = build(t.Context(), built.dir) })
	if built.err != nil {
		t.Fatal(built.err)
	}
	return built.binary
}
