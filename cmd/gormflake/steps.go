package main

import (
	"bufio"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/internal/abandon"
)

// stepFlags are those that every step of a migration or a move has.
type stepFlags struct {
	yes      bool
	patience time.Duration
}

func (f *stepFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask")
	cmd.Flags().DurationVar(&f.patience, "lock-patience", 10*time.Minute, "how long to keep trying for a table that a transaction holds")
}

// ask returns nil if the answer is yes, or has been given as a flag.
func (f *stepFlags) ask(cmd *cobra.Command, question string) error {
	if f.yes {
		return nil
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "\n%s [y/N] ", question)
	answer, err := abandon.Call(cmd.Context(), func() (string, error) {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // no input is a no
		return strings.ToLower(strings.TrimSpace(line)), nil
	})
	if err != nil || answer == "y" || answer == "yes" {
		return err
	}
	return errors.New("not confirmed, so nothing was changed: answer y, or pass --yes")
}
