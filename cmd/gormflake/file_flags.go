package main

import (
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/cmd/gormflake/internal/idfile"
	"github.com/gormflake/gormflake/internal/abandon"
)

type fileFlags struct{ file, column string }

func addFileFlags(cmd *cobra.Command) *fileFlags {
	f := new(fileFlags)
	cmd.Flags().StringVarP(&f.file, "file", "f", "", "a file of IDs: one a line, CSV, or the mysql client's table (default standard input)")
	cmd.Flags().StringVar(&f.column, "column", "", "the IDs' column, by name or by number from 1 (default the only one, or id)")
	return f
}

// read calls use with each ID, and idle whenever it may have to wait for more.
func (f *fileFlags) read(cmd *cobra.Command, use func(string) error, idle func()) error {
	in := cmd.InOrStdin()
	if f.file != "" && f.file != "-" {
		file, err := os.Open(f.file)
		if err != nil {
			return err
		}
		defer file.Close()
		in = file
	}
	return idfile.Read(&interruptible{cmd.Context(), in, idle, make([]byte, idfile.MaxLine)}, f.column, use)
}

// An interruptible is a reader that Ctrl-C can end while it waits.
type interruptible struct {
	ctx    context.Context
	in     io.Reader
	idle   func()
	buffer []byte // its own, since an abandoned read still writes to it
}

func (r *interruptible) Read(p []byte) (int, error) {
	r.idle()
	buffer := r.buffer[:min(len(p), len(r.buffer))]
	n, err := abandon.Call(r.ctx, func() (int, error) { return r.in.Read(buffer) })
	return copy(p, buffer[:n]), err
}
