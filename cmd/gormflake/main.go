// Gormflake is the command line for snowflake keys: it migrates a database to them, splits it by them, and issues, decodes and
// inspects them. Run `gormflake --help`.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

func main() {
	cobra.EnableCommandSorting = false // the help lists steps in the order in which they are run
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the program at once
	err := run(ctx, newRoot(), os.Args[1:])
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "gormflake:", strings.TrimPrefix(err.Error(), "gormflake: "))
	if errors.Is(err, context.Canceled) {
		os.Exit(130)
	}
	os.Exit(1)
}

var withPassword = regexp.MustCompile(`(?s)://.*@|:.*@(?:tcp\d?\(|unix\(|/)`)

// wholeDSN is for the commands whose arguments are users' text, which may well have a URL and an e-mail address in it.
var wholeDSN = regexp.MustCompile(`(?s)^(?:[-\w]+=)?(?:(?:mysql|mariadb|postgres|postgresql|rediss?)://.*@|[\w.-]*:(?:[^/].*)?@(?:tcp\d?\(|unix\(|/))`)

// run refuses a DSN in the wrong place, since errors quote the argument that they are about.
func run(ctx context.Context, root *cobra.Command, args []string) error {
	misplaced := withPassword
	if cmd, _, err := root.Find(args); err == nil && (cmd.Name() == "sql" || cmd.Name() == "where") {
		misplaced = wholeDSN
	}
	for i, arg := range args {
		isValueOf := func(flag string) bool { return strings.HasPrefix(arg, flag+"=") || i > 0 && args[i-1] == flag }
		if misplaced.MatchString(arg) && !isValueOf("--dsn") && !isValueOf("--database") && !isValueOf("--databases") && !isValueOf("--replica") {
			return fmt.Errorf("argument %d looks like a DSN, which goes after --dsn, or for a shard in --database NAME=DSN", i+1)
		}
	}
	root.SetArgs(args)
	return adviseHome(root.ExecuteContextC(ctx))
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "gormflake",
		Short: "64-bit snowflake primary keys",
		Long: `64-bit snowflake primary keys: make them, migrate a database to them, and split it by them.

Give the database with --dsn or in ` + dsnVariable + `. gormflake status then says what to do next.`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().Bool("json", false, "print the result as JSON")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see %s --help)", err, cmd.CommandPath())
	})
	addGroup(root, "Start here:", newStatus())
	addGroup(root, "Make and read IDs:", newNext(), newDecode(), newNodes(), newServe())
	addGroup(root, "Leave AUTO_INCREMENT:", newMigrate())
	addGroup(root, "Split a database:", newSkew(), newReshard())
	addGroup(root, "Look after shards:", newWhere(), newSQL(), newVerify(), newBackup(), newAccept())
	addGroup(root, "Go on to Vitess:", newVitess(), newVSchema())
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil { // it would print its help, and succeed
		completion.RunE = func(*cobra.Command, []string) error {
			return errors.New("completion needs a shell: bash, fish, powershell or zsh")
		}
	}
	return root
}

// addGroup adds commands that the help lists under one title.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
	}
	root.AddCommand(commands...)
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// noArguments does not repeat a stray argument, which may be a DSN.
func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes no such argument (see %[1]s --help)", cmd.CommandPath())
	}
	return nil
}

func wantsJSON(cmd *cobra.Command) bool {
	on, _ := cmd.Flags().GetBool("json") // every command has the flag
	return on
}

// report prints a result on standard output, as JSON if that was asked for.
func report[T any](cmd *cobra.Command, result T, asText func(io.Writer, T)) error {
	out := bufio.NewWriter(cmd.OutOrStdout())
	if wantsJSON(cmd) {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(result); err != nil {
			return err
		}
	} else {
		asText(out, result)
	}
	return out.Flush()
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
