package compat

import (
	"flag"
	"fmt"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/internal/testkit/gotool"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

const (
	module   = "github.com/gormflake/gormflake/"
	released = "../../testdata/released/"
)

var recordFrom = flag.String("record", "", "a checkout of a release, whose names, flags and routes are to be recorded")

func TestNothingReleasedIsGone(t *testing.T) {
	if *recordFrom != "" {
		must.OK(t, os.WriteFile(released+"surface.txt", []byte(strings.Join(surface(t, *recordFrom), "\n")+"\n"), 0o644))
	}
	now, then := surface(t, "../.."), strings.Split(strings.TrimSpace(string(must.Get(os.ReadFile(released+"surface.txt"))(t))), "\n")
	must.Contain(t, strings.Join(then, "\n"), "func sqltype.Parse (string) (sqltype.ID, error)", "flag migrate widen --table", "route GET /id")
	for _, line := range then {
		if !slices.Contains(now, line) {
			t.Errorf("this was released, and is gone or has changed: %s", line)
		}
	}
}

// surface returns a line for each thing that a program or a script can depend on.
func surface(t *testing.T, checkout string) []string {
	program := filepath.Join(t.TempDir(), "gormflake")
	gotool.Run(t, checkout, "build", "-o", program, "./cmd/gormflake")
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(names(t, checkout), flags(t, program), routes(t, checkout)))))
}

func names(t *testing.T, checkout string) (lines []string) {
	public := slices.DeleteFunc(strings.Fields(gotool.Run(t, checkout, "list", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./...")),
		func(path string) bool {
			return strings.Contains(path, "/internal/") || strings.HasPrefix(path, module+"examples/")
		})
	packages := gotool.Importer(t, checkout, token.NewFileSet(), public)
	for _, path := range public {
		scope := must.Get(packages.Import(path))(t).Scope()
		for _, name := range scope.Names() {
			if object := scope.Lookup(name); object.Exported() {
				lines = append(lines, describe(strings.TrimPrefix(path, module)+"."+name, object)...)
			}
		}
	}
	return lines
}

func describe(name string, object types.Object) []string {
	switch object := object.(type) {
	case *types.Const:
		return []string{"const " + name + " " + spell(object.Type()) + " = " + object.Val().ExactString()}
	case *types.Var:
		return []string{"var " + name + " " + spell(object.Type())}
	case *types.Func:
		return []string{"func " + name + " " + spell(object.Type())}
	}
	t := types.Unalias(object.Type())
	lines := []string{"type " + name + " " + spell(t.Underlying())}
	if fields, isStruct := t.Underlying().(*types.Struct); isStruct { // which may gain fields
		lines = []string{"type " + name + " struct"}
		for i := range fields.NumFields() {
			if f := fields.Field(i); f.Exported() {
				lines = append(lines, strings.TrimSpace("field "+name+"."+f.Name()+" "+spell(f.Type())+" "+fields.Tag(i)))
			}
		}
	}
	if types.Comparable(t) {
		lines = append(lines, "comparable "+name)
	}
	for prefix, receiver := range map[string]types.Type{"": t, "*": types.NewPointer(t)} {
		for method := range types.NewMethodSet(receiver).Methods() {
			if method.Obj().Exported() {
				lines = append(lines, "method "+prefix+name+"."+method.Obj().Name()+" "+spell(method.Type()))
			}
		}
	}
	return lines
}

// spell leaves out the names of parameters, which may change.
func spell(t types.Type) string {
	signature, isFunc := t.(*types.Signature)
	if !isFunc {
		return types.TypeString(t, (*types.Package).Name)
	}
	list := func(tuple *types.Tuple) string {
		var parts []string
		for v := range tuple.Variables() {
			parts = append(parts, spell(v.Type()))
		}
		return strings.Join(parts, ", ")
	}
	return fmt.Sprintf("(%s%s) (%s)", list(signature.Params()), map[bool]string{true: "..."}[signature.Variadic()], list(signature.Results()))
}

var (
	commandLine = regexp.MustCompile(`(?m)^  ([a-z]+)  +\S`)
	flagLine    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)( \S+)?  `)
)

// flags reads the help of a command, and of those under it.
func flags(t *testing.T, program string, command ...string) []string {
	help := string(must.Get(exec.CommandContext(t.Context(), program, append(slices.Clip(command), "--help")...).Output())(t))
	name := strings.Join(command, " ")
	lines := []string{strings.TrimSpace("command " + name)}
	for _, match := range flagLine.FindAllStringSubmatch(help, -1) {
		for _, spelling := range match[1:3] {
			if spelling != "" {
				lines = append(lines, strings.Join(strings.Fields("flag "+name+" "+spelling+map[bool]string{true: " VALUE"}[match[3] != ""]), " "))
			}
		}
	}
	_, commands, _ := strings.Cut(help, "Available Commands:\n")
	commands, _, _ = strings.Cut(commands, "\n\n")
	for _, match := range commandLine.FindAllStringSubmatch(commands, -1) {
		if match[1] != "help" && match[1] != "completion" {
			lines = append(lines, flags(t, program, append(slices.Clip(command), match[1])...)...)
		}
	}
	return lines
}

var routePattern = regexp.MustCompile(`"([A-Z]+ /[^"]*)"`)

// routes finds the patterns in the source of the server, whose own tests call each.
func routes(t *testing.T, checkout string) (lines []string) {
	must.OK(t, filepath.WalkDir(checkout, func(path string, _ fs.DirEntry, err error) error {
		if filepath.Base(path) == "idserver.go" {
			for _, match := range routePattern.FindAllSubmatch(must.Get(os.ReadFile(path))(t), -1) {
				lines = append(lines, "route "+string(match[1]))
			}
		}
		return err
	}))
	return lines
}
