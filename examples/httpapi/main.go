// Httpapi is a JSON API on two shards, whose IDs survive JavaScript.
//
//	go run ./examples/httpapi
//	curl -d '{"title":"Buy milk"}' localhost:8080/tasks
//	curl localhost:8080/tasks/ID
//	curl 'localhost:8080/tasks?after=ID'
//	curl localhost:8080/health
//	curl localhost:8080/metrics
package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake/gormflake"
	"github.com/gormflake/gormflake/metrics"
	"github.com/gormflake/gormflake/shard"
	"github.com/gormflake/gormflake/sqltype"
)

// Task has IDs that are written as strings, and read from strings, integers or null.
type Task struct {
	ID       sqltype.ID     `json:"id" gormflake:"shard"`
	ParentID sqltype.NullID `json:"parentId"`
	Title    string         `json:"title"`
}

type api struct{ db *gorm.DB }

func main() {
	address := flag.String("listen", "127.0.0.1:8080", "where to listen")
	flag.Parse()
	handler, err := inMemory()
	if err != nil {
		log.Fatal(err)
	}
	log.Print("listening on http://", *address)
	log.Fatal((&http.Server{Addr: *address, Handler: handler, ReadHeaderTimeout: 5 * time.Second}).ListenAndServe())
}

func inMemory() (http.Handler, error) {
	shards := make([]*sql.DB, 2)
	for n := range shards {
		pool, err := sql.Open("sqlite3", ":memory:")
		if err != nil {
			return nil, err
		}
		pool.SetMaxOpenConns(1) // each connection to :memory: is a database of its own
		shards[n] = pool
	}
	return newHandler(sqlite.New(sqlite.Config{Conn: shards[0]}), shards)
}

func newHandler(home gorm.Dialector, shards []*sql.DB) (http.Handler, error) {
	db, err := gorm.Open(home, &gorm.Config{Logger: logger.Discard})
	if err != nil {
		return nil, err
	}
	collector, registry := metrics.New(), prometheus.NewRegistry()
	// SQLite cannot commit in two databases at once, and no request here needs that. MySQL needs no such option.
	if err := db.Use(gormflake.New(gormflake.WithShards(shards...), gormflake.WithSingleDatabaseTransactions(), gormflake.WithTracer(collector))); err != nil {
		return nil, err
	}
	generator, err := gormflake.Generator(db)
	if err != nil {
		return nil, err
	}
	collector.Watch(generator)
	registry.MustRegister(collector)

	a, mux := api{db}, http.NewServeMux()
	mux.HandleFunc("POST /tasks", a.create)
	mux.HandleFunc("GET /tasks", a.list)
	mux.HandleFunc("GET /tasks/{id}", a.get)
	mux.HandleFunc("GET /health", a.health)
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	return mux, db.AutoMigrate(&Task{})
}

// health names only the database, since a driver's error can have its address and account.
func (a api) health(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
	defer cancel()
	err := gormflake.Ping(ctx, a.db)
	if err == nil {
		fmt.Fprintln(w, "ok")
		return
	}
	log.Print(err)
	fault := "no IDs can be issued"
	if down := new(shard.DatabaseError); errors.As(err, &down) {
		fault = fmt.Sprint("database ", down.Database, " is down")
	}
	http.Error(w, fault, http.StatusServiceUnavailable)
}

func (a api) create(w http.ResponseWriter, r *http.Request) {
	var task Task
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<16)).Decode(&task); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	task.ID = 0 // the plugin keeps an ID that is set, and a client must not choose one
	reply(w, &task, a.db.WithContext(r.Context()).Create(&task).Error)
}

func (a api) get(w http.ResponseWriter, r *http.Request) {
	id, err := sqltype.Parse(r.PathValue("id"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var task Task
	reply(w, &task, a.db.WithContext(r.Context()).Take(&task, id).Error)
}

func (a api) list(w http.ResponseWriter, r *http.Request) {
	var after sqltype.NullID
	if err := after.UnmarshalText([]byte(r.FormValue("after"))); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var tasks []Task
	reply(w, &tasks, a.db.WithContext(r.Context()).Scopes(gormflake.AllShards, gormflake.PageAfter(after.ID, 50)).Find(&tasks).Error)
}

func reply[T any](w http.ResponseWriter, body *T, err error) {
	switch {
	case errors.Is(err, gorm.ErrRecordNotFound):
		http.Error(w, "no such task", http.StatusNotFound)
	case err != nil:
		log.Print(err)
		http.Error(w, "internal error", http.StatusInternalServerError)
	default:
		w.Header().Set("Content-Type", "application/json")
		if err := json.NewEncoder(w).Encode(body); err != nil {
			log.Print(err)
		}
	}
}
