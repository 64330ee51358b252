package shell_test

import (
	"os/exec"
	"testing"

	"github.com/gormflake/gormflake/internal/shell"
	"github.com/gormflake/gormflake/internal/testkit/must"
)

func TestAShellReadsAWordBackAsItWas(t *testing.T) {
	for _, text := range []string{"", "orders.user_id=users", "größe", "`a b`.`c`", "it's", `$HOME "x" \`, "a\nb", "*"} {
		printed := must.Get(exec.CommandContext(t.Context(), "sh", "-c", "printf '[%s]' "+shell.Word(text)).Output())(t)
		must.Equal(t, string(printed), "["+text+"]")
	}
}
