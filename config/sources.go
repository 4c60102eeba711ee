package config

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

const maxFileMiB = 4

// sources has a digest of each file that a load read, or of why it could not.
// Content is compared because size and time can survive an edit.
type sources map[string]digest

type digest [sha256.Size]byte

// read returns a file's content and notes its digest. Its error has no path.
func (s sources) read(path string) ([]byte, error) {
	data, err := readFile(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	switch {
	case isStream(path):
		s[path] = digest{}
	case err != nil:
		s[path] = sha256.Sum256([]byte(err.Error()))
	default:
		s[path] = sha256.Sum256(data)
	}
	return data, err
}

// current returns the digests that the same files have now.
func (s sources) current() sources {
	now := sources{}
	for path := range s {
		if isStream(path) {
			now[path] = digest{}
			continue
		}
		_, _ = now.read(path) // a failure has a digest too
	}
	return now
}

// isStream reports whether path is a pipe or a device, which cannot be polled:
// a second read would block, or find it empty.
func isStream(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer io.Closer(f).Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileMiB<<20+1))
	if len(data) > maxFileMiB<<20 {
		return nil, fmt.Errorf("larger than %d MiB", maxFileMiB)
	}
	return data, err
}
