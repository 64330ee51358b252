package shardtest

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testkit/gormtest"
	"github.com/gormflake/gormflake/internal/testkit/must"
	"github.com/gormflake/gormflake/internal/testkit/testdb"
	"github.com/gormflake/gormflake/sqltype"
)

type Author struct {
	ID        sqltype.ID `gormflake:"shard"`
	Name      string     `gorm:"size:50"`
	Posts     []Post
	Follows   []Author `gorm:"many2many:follows;constraint:-"`
	Favorites []Post   `gorm:"many2many:favorites;constraint:-"`
}

type Post struct {
	ID        sqltype.ID
	AuthorID  sqltype.ID `gormflake:"shard"`
	Author    *Author
	Title     string `gorm:"size:50"`
	Topic     string `gorm:"size:50"`
	Views     int
	CreatedAt time.Time
	DeletedAt gorm.DeletedAt
	Remarks   []Remark
	Fans      []Author `gorm:"many2many:favorites;constraint:-"`
}

type Remark struct {
	ID       sqltype.ID
	PostID   sqltype.ID `gormflake:"shard"`
	WriterID sqltype.ID
	Writer   *Author `gorm:"constraint:-"`
	Body     string
}

func author(n int) *Author { return &Author{ID: userNumber(n)} }
func post(n int) *Post {
	return &Post{ID: userNumber(n%6) + sqltype.ID(n+1)<<30, AuthorID: userNumber(n % 6)}
}

func writeBlog(t must.T, db *gorm.DB) {
	must.OK(t, db.AutoMigrate(&Author{}, &Post{}, &Remark{}))
	for n, name := range []string{"flo", "ann", "ed", "bob", "di", "cy"} {
		must.OK(t, db.Create(&Author{ID: userNumber(n), Name: name}).Error)
	}
	for n := range 30 {
		p := post(n)
		p.Title, p.Topic, p.Views = fmt.Sprint("title ", n*7%30), []string{"go", "sql", "life", "art"}[n%4], n*n%17
		p.CreatedAt = time.Date(2025, 3, 1, n*11%30*5, 0, 0, 0, time.UTC)
		for k := range n % 3 {
			p.Remarks = append(p.Remarks, Remark{ID: p.ID + sqltype.ID(k+1)<<40, WriterID: userNumber((n + k + 1) % 6), Body: fmt.Sprint("remark ", n, k)})
		}
		must.OK(t, db.Create(p).Error)
	}
}

// A call is one of a repository's. What it returns is compared as printed.
type call struct {
	name string
	run  func(db *gorm.DB) (string, error)
}

// reads makes a call of a query into a slice.
func reads[T any](name string, query func(db *gorm.DB, into *[]T) error) call {
	return call{name, func(db *gorm.DB) (string, error) {
		var found []T
		err := query(db, &found)
		return fmt.Sprint(found), err
	}}
}

func finds[T any](name string, query func(db *gorm.DB) *gorm.DB) call {
	return reads(name, func(db *gorm.DB, into *[]T) error { return query(db).Find(into).Error })
}

func (a Author) String() string { return fmt.Sprint(a.Name, a.Posts, a.Follows, a.Favorites) }
func (p Post) String() string   { return fmt.Sprint(p.Title, p.Views, p.Author, p.Remarks, p.Fans) }
func (r Remark) String() string { return fmt.Sprint(r.Body, r.Writer) }

func byID(db *gorm.DB) *gorm.DB { return db.Order("id") }

func byName(db *gorm.DB) *gorm.DB { return db.Order("name DESC") }

// changes makes a call of a write, which returns every author with all that belongs to it.
func changes(name string, write func(db *gorm.DB) error) call {
	return reads(name, func(db *gorm.DB, into *[]Author) error {
		if err := write(db); err != nil {
			return err
		}
		return db.Preload("Follows", byName).Preload("Favorites", byID).Preload("Posts", byID).Preload("Posts.Fans", byName).Order("name").Find(into).Error
	})
}

type figure struct {
	Label string
	N     int
	Mean  float64
}

var blogCalls = []call{
	finds[Post]("front page", func(db *gorm.DB) *gorm.DB {
		return db.Preload("Author").Preload("Remarks.Writer").Order("created_at DESC").Offset(5).Limit(10)
	}),
	finds[Post]("archive", func(db *gorm.DB) *gorm.DB { return db.Joins("Author").Order("title").Offset(20).Limit(20) }),
	finds[Post]("search", func(db *gorm.DB) *gorm.DB { return db.Where("title LIKE ?", "%1%").Order("views DESC, id").Limit(5) }),
	finds[Post]("by author's name", func(db *gorm.DB) *gorm.DB {
		return db.Where("author_id IN (?)", db.Model(&Author{}).Select("id").Where("name = ?", "ann")).Order("created_at")
	}),
	finds[Post]("without remarks", func(db *gorm.DB) *gorm.DB {
		return db.Where("NOT EXISTS (?)", db.Model(&Remark{}).Select("1").Where("remarks.post_id = posts.id")).Order("title")
	}),
	reads("latest two of each", func(db *gorm.DB, into *[]Author) (err error) {
		*into, err = gorm.G[Author](db).Preload("Posts", func(p gorm.PreloadBuilder) error {
			p.Order("created_at DESC").LimitPerRecord(2)
			return nil
		}).Order("name").Find(db.Statement.Context)
		return err
	}),
	changes("follow", func(db *gorm.DB) error {
		return db.Model(author(0)).Association("Follows").Append(author(1), author(2), author(3))
	}),
	changes("unfollow", func(db *gorm.DB) error { return db.Model(author(0)).Association("Follows").Delete(author(2)) }),
	changes("like", func(db *gorm.DB) error {
		return db.Model(author(1)).Association("Favorites").Append(post(0), post(2), post(3))
	}),
	changes("like others", func(db *gorm.DB) error { return db.Model(author(1)).Association("Favorites").Replace(post(2), post(4)) }),
	changes("add fans", func(db *gorm.DB) error {
		return db.Model(post(2)).Association("Fans").Append(author(0), author(3), author(4))
	}),
	changes("replace fans", func(db *gorm.DB) error {
		return db.Model(post(2)).Association("Fans").Replace(author(1), author(4), author(5))
	}),
	changes("remove a fan", func(db *gorm.DB) error { return db.Model(post(2)).Association("Fans").Delete(author(5)) }),
	reads("followed", func(db *gorm.DB, into *[]Author) error {
		return db.Model(author(0)).Order("name").Association("Follows").Find(into)
	}),
	reads("favorites", func(db *gorm.DB, into *[]Post) error {
		return db.Model(author(1)).Order("title").Association("Favorites").Find(into)
	}),
	reads("fans", func(db *gorm.DB, into *[]Author) error {
		return db.Model(post(2)).Order("name").Association("Fans").Find(into)
	}),
	changes("count a view", func(db *gorm.DB) error { return db.Model(post(3)).UpdateColumn("views", gorm.Expr("views + 1")).Error }),
	finds[Post]("feed", func(db *gorm.DB) *gorm.DB {
		return db.Where("author_id IN (?)", db.Table("follows").Select("follow_id").Where("author_id = ?", userNumber(0))).Order("created_at DESC")
	}),
	finds[Remark]("remarks joined to their writers", func(db *gorm.DB) *gorm.DB { return db.Joins("Writer").Order("body") }),
}

var dashboardCalls = []call{
	finds[figure]("totals", func(db *gorm.DB) *gorm.DB {
		return db.Model(&Post{}).Select("COUNT(DISTINCT topic) AS n, COALESCE(AVG(views), 0) AS mean")
	}),
	finds[figure]("by topic", func(db *gorm.DB) *gorm.DB {
		return db.Model(&Post{}).Select("topic AS label, SUM(views) AS n, AVG(views) AS mean").Group("topic").Having("COUNT(*) > ?", 2).Order("n DESC, label")
	}),
	finds[figure]("by day", func(db *gorm.DB) *gorm.DB {
		return db.Model(&Post{}).Select("DATE(created_at) AS label, COUNT(*) AS n").Group("DATE(created_at)").Order("label")
	}),
	finds[figure]("top authors", func(db *gorm.DB) *gorm.DB {
		return db.Model(&Author{}).Joins("LEFT JOIN posts ON posts.author_id = authors.id").
			Select("authors.name AS label, COUNT(posts.id) AS n, MAX(posts.views) AS mean").Group("authors.id").Order("mean DESC, label").Limit(3)
	}),
	finds[figure]("most discussed", func(db *gorm.DB) *gorm.DB {
		return db.Model(&Post{}).Joins("JOIN remarks ON remarks.post_id = posts.id").Select("title AS label, COUNT(*) AS n").Group("posts.id").Order("n DESC, title").Limit(4)
	}),
	finds[figure]("posts for each author", func(db *gorm.DB) *gorm.DB {
		return db.Table("(?) AS t", db.Model(&Post{}).Select("author_id, SUM(views) AS total").Group("author_id")).Select("MAX(total) AS n, AVG(total) AS mean")
	}),
	reads("topics", func(db *gorm.DB, into *[]string) error {
		return db.Model(&Post{}).Distinct().Order("topic").Pluck("topic", into).Error
	}),
	reads("how many topics", func(db *gorm.DB, into *[]int64) error {
		*into = make([]int64, 2)
		if err := db.Model(&Post{}).Group("topic").Count(&(*into)[0]).Error; err != nil {
			return err
		}
		return db.Model(&Post{}).Distinct("topic").Count(&(*into)[1]).Error
	}),
	finds[figure]("running total", func(db *gorm.DB) *gorm.DB {
		return db.Model(&Post{}).Select("SUM(views) OVER (ORDER BY created_at) AS n")
	}),
	finds[Post]("above average", func(db *gorm.DB) *gorm.DB { return db.Where("views > (?)", db.Model(&Post{}).Select("AVG(views)")) }),
}

func TestABlogAndItsDashboardRunUnchanged(t *testing.T) {
	testdb.Each(t, testdb.Durable, func(t *testing.T, server testdb.Server) {
		t.Parallel()
		single, c := gormtest.Open(t, server.New(t), gorm.Config{}), databases(t, server, setup{})
		must.OK(t, c.open(with(gormflake.WithAllShards()), c.shards...))
		writeBlog(t, single)
		writeBlog(t, c.db)
		var refusals []string
		for _, call := range slices.Concat(blogCalls, dashboardCalls) {
			want, wantErr := call.run(single)
			switch got, err := call.run(c.db); {
			case refused(err):
				t.Log(call.name, ": ", err)
				refusals = append(refusals, call.name)
			case err != nil || wantErr != nil || got != want:
				t.Errorf("%s\ngot  %s, %v\nwant %s, %v", call.name, got, err, want, wantErr)
			}
		}
		must.Equal(t, refusals, []string{"feed", "remarks joined to their writers", "running total", "above average"})
		must.Equal(t, []int{c.inPlace("follows", "author_id"), c.inPlace("favorites", "author_id")}, []int{2, 3})

		// The feed, as its refusal advises.
		var followed []sqltype.ID
		var feed []Post
		must.OK(t, c.db.Table("follows").Where("author_id = ?", userNumber(0)).Pluck("follow_id", &followed).Error)
		must.OK(t, c.db.Where("author_id IN ?", followed).Order("created_at DESC").Find(&feed).Error)
		must.Equal(t, len(feed), 10)
	})
}

func TestLinksBetweenShardedModelsNeedNoScope(t *testing.T) {
	c := databases(t, testdb.SQLite, setup{})
	must.OK(t, c.open(setup{}, c.shards...))
	writeBlog(t, c.db)
	must.OK(t, c.db.Model(post(2)).Association("Fans").Append(author(0), author(3)))
	must.OK(t, c.db.Model(post(2)).Association("Fans").Replace(author(1), author(3), author(4)))
	must.OK(t, c.db.Model(post(2)).Association("Fans").Delete(author(4)))
	must.OK(t, c.db.Model(author(1)).Association("Favorites").Append(post(3), post(4)))
	must.Equal(t, []int64{c.db.Model(post(2)).Association("Fans").Count(), c.db.Model(author(1)).Association("Favorites").Count()}, []int64{2, 3})
	must.Equal(t, c.inPlace("favorites", "author_id"), 4)
}

func TestAJoinModelChoosesItsSide(t *testing.T) {
	type Favorite struct {
		AuthorID sqltype.ID `gorm:"primaryKey"`
		PostID   sqltype.ID `gorm:"primaryKey" gormflake:"shard"`
	}
	c := databases(t, testdb.SQLite, setup{})
	must.OK(t, c.open(setup{}, c.shards...))
	must.OK(t, c.db.SetupJoinTable(&Author{}, "Favorites", &Favorite{}))
	must.OK(t, c.db.SetupJoinTable(&Post{}, "Fans", &Favorite{}))
	writeBlog(t, c.db)
	must.OK(t, c.db.Model(author(1)).Association("Favorites").Append(post(0), post(3)))
	must.OK(t, c.db.Model(author(1)).Association("Favorites").Replace(post(2), post(3), post(4)))
	must.Equal(t, []int64{c.db.Model(post(2)).Association("Fans").Count(), c.db.Model(author(1)).Association("Favorites").Count()}, []int64{1, 3})
	must.Equal(t, c.inPlace("favorites", "post_id"), 3)
}
