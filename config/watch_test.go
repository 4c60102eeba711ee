package config

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func withKey(key string) string { return oneProvider + "clients:\n  shop:\n    key: " + key + "\n" }

// watched is a loaded file whose reloads are reported as the key, or "error".
type watched struct {
	*testing.T
	path    string
	first   *Config
	force   chan os.Signal
	reports chan string
	onLoad  chan func() // each runs just before one load
}

func watchTest(t *testing.T, test func(w *watched)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &watched{
			T: t, path: filepath.Join(t.TempDir(), "mailover.yaml"),
			force: make(chan os.Signal), reports: make(chan string, 100), onLoad: make(chan func(), 1),
		}
		write(t, w.path, withKey("one"))
		var err error
		w.first, err = w.load()
		must(t, err)
		test(w)
	})
}

func (w *watched) load() (*Config, error) {
	if len(w.onLoad) > 0 {
		(<-w.onLoad)()
	}
	c, err := Load(w.path, vars{}.env)
	if err != nil {
		return nil, fmt.Errorf("reload: %w", err)
	}
	return c, nil
}

func (w *watched) start() {
	go Watch(w.Context(), WatchOptions{Current: w.first, Force: w.force, Load: w.load, Report: func(c *Config, err error) {
		if err != nil {
			w.reports <- "error"
			return
		}
		w.reports <- c.Clients["shop"].Keys[0]
	}})
	time.Sleep(pollEvery / 2) // so that no edit coincides with a poll
}

// expect checks that just these reports come, and within a second.
func (w *watched) expect(want ...string) {
	w.Helper()
	time.Sleep(time.Second)
	var got []string
	for len(w.reports) > 0 {
		got = append(got, <-w.reports)
	}
	check(w.T, "reports", got, want)
	time.Sleep(5 * time.Second)
	check(w.T, "late reports", len(w.reports), 0)
}

func (w *watched) beside(name string) string { return filepath.Join(filepath.Dir(w.path), name) }

func TestWatchSeesEveryKindOfEdit(t *testing.T) {
	watchTest(t, func(w *watched) {
		w.start()
		w.expect()

		info, err := os.Stat(w.path)
		must(w.T, err)
		write(w.T, w.path, withKey("two"))
		must(w.T, os.Chtimes(w.path, info.ModTime(), info.ModTime()))
		w.expect("two")

		write(w.T, w.beside("new"), withKey("renamed"))
		must(w.T, os.Rename(w.beside("new"), w.path))
		w.expect("renamed")

		for _, version := range []string{"v1", "v2"} {
			write(w.T, w.beside(version), withKey(version))
			must(w.T, os.Symlink(version, w.beside("link")))
			must(w.T, os.Rename(w.beside("link"), w.path))
			w.expect(version)
		}
	})
}

func TestWatchSeesAChangeMadeBeforeItBegan(t *testing.T) {
	watchTest(t, func(w *watched) {
		write(w.T, w.path, withKey("two"))
		w.start()
		w.expect("two")
	})
}

func TestWatchFollowsSecretFiles(t *testing.T) {
	watchTest(t, func(w *watched) {
		w.start()
		write(w.T, w.path, withKey("${file:key}"))
		w.expect("error")
		for _, key := range []string{"created", "rotated"} {
			write(w.T, w.beside("key"), key)
			w.expect(key)
		}
	})
}

func TestWatchReportsRecoveryToTheSameContent(t *testing.T) {
	watchTest(t, func(w *watched) {
		w.start()
		write(w.T, w.path, "clients: [")
		w.expect("error")
		write(w.T, w.path, withKey("one"))
		w.expect("one")
		must(w.T, os.Remove(w.path))
		w.expect("error")
		write(w.T, w.path, withKey("one"))
		w.expect("one")
	})
}

func TestWatchWaitsForAFileToSettle(t *testing.T) {
	watchTest(t, func(w *watched) {
		w.start()
		w.force <- syscall.SIGHUP
		for _, part := range []string{"w", "wh", "who", "whol", "whole"} {
			write(w.T, w.path, withKey(part))
			time.Sleep(pollEvery)
		}
		w.expect("whole")
	})
}

func TestWatchDropsALoadThatRacedAWrite(t *testing.T) {
	watchTest(t, func(w *watched) {
		w.start()
		w.onLoad <- func() { write(w.T, w.path, withKey("half")) }
		write(w.T, w.path, withKey("two"))
		time.Sleep(2 * pollEvery)
		write(w.T, w.path, withKey("three"))
		w.expect("three")
	})
}

func TestForceReloadsAnUnchangedFile(t *testing.T) {
	watchTest(t, func(w *watched) {
		w.start()
		w.force <- syscall.SIGHUP
		w.expect("one")
		close(w.force)
		w.expect()
	})
}
