package backup

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	manifest   = "backup.json"
	unfinished = ".unfinished"
)

// A folder gets its name only when it is whole and on the disk. So do its files.
type folder struct {
	path, draft string
}

func newFolder(path string) (*folder, error) {
	path = filepath.Clean(path)
	info, err := os.Lstat(path)
	if err == nil && (!info.IsDir() || os.Remove(path) != nil) { // an empty folder may be replaced
		return nil, fmt.Errorf("%s exists, and a backup overwrites nothing. Name a new folder, which may be inside an old one", path)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	draft, err := os.MkdirTemp(filepath.Dir(path), "."+filepath.Base(path)+unfinished+"-")
	return &folder{path, draft}, err
}

// A file counts and hashes what it is given, and keeps its first error.
type file struct {
	out   *os.File
	hash  hash.Hash
	bytes int64
	err   error
}

// write makes a file, and describes it.
func (f *folder) write(name string, described *Database, fill func(io.Writer) error) error {
	out, err := os.OpenFile(filepath.Join(f.draft, name+unfinished), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	w := &file{out: out, hash: sha256.New()}
	err = fill(w)
	if err = cmp.Or(w.err, err); err == nil { // a full disk is the cause, and the dump's broken pipe the effect
		err = out.Sync()
	}
	described.File, described.Bytes, described.SHA256 = name, w.bytes, hex.EncodeToString(w.hash.Sum(nil))
	return cmp.Or(err, out.Close())
}

func (w *file) Write(data []byte) (int, error) {
	n, err := w.out.Write(data)
	w.hash.Write(data[:n])
	w.bytes, w.err = w.bytes+int64(n), cmp.Or(w.err, err)
	return n, err
}

func (f *folder) publish(result *Result) error {
	var own Database
	err := f.write(manifest, &own, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(result)
	})
	if err != nil {
		return err
	}
	for _, d := range append([]Database{own}, result.Databases...) {
		if err := os.Rename(filepath.Join(f.draft, d.File+unfinished), filepath.Join(f.draft, d.File)); err != nil {
			return err
		}
	}
	syncNames(f.draft)
	if err := os.Rename(f.draft, f.path); err != nil { // it replaces no folder
		return err
	}
	syncNames(filepath.Dir(f.path))
	return nil
}

// syncNames flushes a folder, where the file system can.
func syncNames(path string) {
	if dir, err := os.Open(path); err == nil {
		_, _ = dir.Sync(), dir.Close()
	}
}

// discard removes what has not been published.
func (f *folder) discard() { _ = os.RemoveAll(f.draft) }
