package must

import (
	"os"
	"regexp"
)

// Print asserts that an example, which cannot have an Output comment because it needs a server, prints
// text that matches a pattern in whole. It replaces os.Stdout, so it is not for parallel tests.
func Print(t T, example func(), pattern string) {
	t.Helper()
	file, stdout := Get(os.CreateTemp("", "example"))(t), os.Stdout
	defer func() {
		os.Stdout = stdout
		OK(t, file.Close())
		OK(t, os.Remove(file.Name()))
	}()
	os.Stdout = file
	example()
	text := Get(os.ReadFile(file.Name()))(t)
	True(t, regexp.MustCompile("^"+pattern+"\n$").Match(text), "the example printed %q, want %s", text, pattern)
}
