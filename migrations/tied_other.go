//go:build !linux

package migrations

import "os/exec"

// runTied runs a command. Only Linux can end it when this process is killed.
func runTied(cmd *exec.Cmd) error { return cmd.Run() }
