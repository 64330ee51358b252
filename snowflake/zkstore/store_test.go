package zkstore_test

import (
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/snowflake/zkstore"
)

func TestEveryZnodeGetsTheACL(t *testing.T) {
	conn, _, err := zk.Connect([]string{testdb.Address(t, "zookeeper")}, 10*time.Second)
	must.OK(t, err)
	t.Cleanup(conn.Close)
	must.OK(t, conn.AddAuth("digest", []byte("shop:secret")))
	acl, parent := zk.DigestACL(zk.PermAll, "shop", "secret"), "/"+rand.Text()
	store := must.Get(zkstore.New(conn, zkstore.WithPath(parent+"/nodes"), zkstore.WithACL(acl)))(t)
	g := must.Get(snowflake.Lease(t.Context(), store))(t)
	node := fmt.Sprint(parent, "/nodes/", g.Stats().Node)
	must.OK(t, g.Close())

	for _, path := range []string{parent, parent + "/nodes", node} {
		stored, _, err := conn.GetACL(path)
		must.OK(t, err)
		must.Equal(t, stored, acl)
	}
	must.Fail(t, must.Err(zkstore.New(conn, zkstore.WithACL(nil))), "the ACL is empty")
}
