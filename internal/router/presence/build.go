package presence

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
)

// program returns the executable's name, and a word for its build that starts with the commit if that is known.
var program = sync.OnceValues(func() (name, build string) {
	hash := sha256.New()
	if info, known := debug.ReadBuildInfo(); known {
		_, _ = io.WriteString(hash, info.String()) // a hash takes everything
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				build = fmt.Sprintf("%.7s-", setting.Value)
			}
		}
	}
	// Many builds have no commit, or changes beyond it. Go's build ID, a hash of all the code, is near the start of the file.
	path, _ := os.Executable() // then the file cannot be opened either
	if file, err := os.Open(path); err == nil {
		_, _ = io.CopyN(hash, file, 64<<10) // a shorter file is read whole
		_ = file.Close()
	}
	return filepath.Base(path), fmt.Sprintf("%s%.4x", build, hash.Sum(nil))
})
