package migrations_test

import (
	"fmt"
	"strings"

	"github.com/gormflake/gormflake/internal/testkit/testdb"
)

// A workload is a schema and the statements that its writers pick from. In a statement, {a-b} is a number in that range,
// {id} is one of the ten IDs that belong to the writer, {own} is the first of those, and {new} is an ID that has not been used.
// Writers share no rows, so the order in which they commit makes no difference.
type workload struct {
	load       func(*site)
	writers    int
	statements []string
	// fenced inserts a row with the ID 0, which is refused from Switch on. If it left the ID out, MySQL would go on to fail
	// an UPDATE of that column with 1048, as it does after any such refusal by a trigger.
	fenced string
	// watched are the tables that are compared after every kill. All are compared after every step.
	watched []string
}

var forum = workload{
	load:    loadForum,
	writers: 3,
	fenced:  "INSERT INTO posts (id, user_id, slug) VALUES (0, 1001, 77)",
	watched: []string{"teams", "users", "posts", "versions", "remarks", "folders", "visits", "tags", "OTHER.invoices", "firings"},
	statements: []string{
		"INSERT INTO teams (id, code) VALUES ({id}, {id})",
		"UPDATE teams SET captain_id = {id} WHERE id = {id}",
		"UPDATE teams SET id = {id} WHERE id = {id}",
		"UPDATE IGNORE teams SET code = {id} WHERE id = {id}",
		"UPDATE IGNORE teams SET id = {id} WHERE id = {id}",
		"DELETE FROM teams WHERE id = {id}",
		"DELETE IGNORE FROM teams WHERE id = {id}",

		"INSERT INTO users (id, team_id, email, score) VALUES ({id}, {id}, {id}, {0-11})",
		"INSERT INTO users (id, email) VALUES ({id}, {id}), ({id}, NULL)",
		"INSERT IGNORE INTO users (id, email, score) VALUES ({id}, NULL, {0-11}), ({id}, {id}, 1)",
		"INSERT INTO users (id, email) VALUES ({id}, {id}) ON DUPLICATE KEY UPDATE score = {0-11}",
		"REPLACE INTO users (id, email) VALUES ({id}, {id})",
		"UPDATE users SET score = {0-11}, team_id = {id} WHERE id = {id}",
		"UPDATE users SET id = {id} WHERE id = {id}",
		"UPDATE users SET email = {id}, seen = seen WHERE id = {id}",
		"UPDATE users SET score = {0-9} WHERE id BETWEEN {own} AND {id}",
		"UPDATE IGNORE users SET email = {id}, score = {0-11} WHERE id = {id}",
		"DELETE FROM users WHERE id = {id}",

		"INSERT INTO posts (id, user_id, slug) VALUES ({id}, {id}, {0-5})",
		"INSERT INTO posts (id, user_id, slug) VALUES ({id}, {id}, {0-5}) ON DUPLICATE KEY UPDATE stars = stars + 1",
		"INSERT INTO posts (id, user_id, slug) VALUES ({new}, {id}, {0-5})",
		"REPLACE INTO posts (id, user_id, slug) VALUES ({id}, {id}, {0-5})",
		"UPDATE posts SET id = {id} WHERE id = {id}",
		"UPDATE posts SET stars = {0-5} - 1 WHERE user_id = {id} ORDER BY id",
		"UPDATE IGNORE posts SET user_id = {id} WHERE user_id = {id} ORDER BY id",
		"UPDATE posts p JOIN users u ON u.id = p.user_id SET p.stars = u.score WHERE p.id = {id}",
		"DELETE FROM posts WHERE id = {id}",

		"INSERT INTO versions (post_id, number) VALUES ({id}, {1-3})",
		"UPDATE versions SET number = {1-3} WHERE post_id = {id} AND number = {1-3}",
		"DELETE FROM versions WHERE post_id = {id} AND number = {1-3}",
		"INSERT INTO remarks (id, post_id, number) VALUES ({new}, {id}, {1-2})",
		"REPLACE INTO remarks (id, post_id, number) VALUES ({id}, {id}, 1)",

		"INSERT INTO folders (id, parent_id, user_id) VALUES ({id}, NULL, {id})",
		"INSERT INTO folders (id, parent_id) VALUES ({id}, {id})",
		"INSERT IGNORE INTO folders (id, parent_id) VALUES ({id}, {id}), ({id}, {id})",
		"UPDATE folders SET parent_id = {id}, user_id = {id} WHERE id = {id}",
		"UPDATE folders SET id = {id} WHERE id = {id}",
		"UPDATE IGNORE folders SET id = {id} WHERE id = {id}",
		"DELETE FROM folders WHERE id = {id}",

		"INSERT INTO visits (user_id, page) VALUES ({id}, NULLIF({0-2}, 0))",
		"INSERT INTO visits (user_id, page, at) SELECT id, 1, NULL FROM users WHERE id BETWEEN {own} AND {id}",
		"UPDATE visits SET page = {1-2} WHERE user_id = {id} AND page IS NULL",
		"DELETE FROM visits WHERE user_id = {id} AND page = 1 AND at IS NULL LIMIT 1",
		"DELETE FROM visits WHERE user_id = {id}",

		"INSERT INTO OTHER.invoices VALUES ({id}, {id})",
		"DELETE FROM OTHER.invoices WHERE number BETWEEN {own} AND {id}",

		"INSERT INTO tags (id, label) VALUES ({new}, {own})",
		"DELETE FROM tags WHERE label = {own}",

		"SELECT u.*, p.id FROM users u LEFT JOIN posts p ON p.user_id = u.id WHERE u.id BETWEEN {own} AND {id} ORDER BY u.id, p.id",
		"SELECT * FROM folders WHERE id BETWEEN {own} AND {id} ORDER BY id",
		"SELECT COUNT(*) FROM visits WHERE user_id = {id}",
	},
}

// forumSchema has two groups of tables: tags, and all others that have a foreign key. Two triggers of one kind give another result in
// another order. The table firings counts each trigger's firings, and the row 'order' has a hash of their order.
const forumSchema = `
CREATE TABLE teams (id INT AUTO_INCREMENT PRIMARY KEY, code INT NOT NULL UNIQUE, captain_id INT UNSIGNED) AUTO_INCREMENT = 70000;
CREATE TABLE users (id INT UNSIGNED AUTO_INCREMENT PRIMARY KEY, team_id INT, email VARCHAR(20), score INT NOT NULL DEFAULT 0, edits INT NOT NULL DEFAULT 0,
	posted INT NOT NULL DEFAULT 0, seen TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP, UNIQUE KEY one_email (email),
	CONSTRAINT fair_score CHECK (score < 10), CONSTRAINT member FOREIGN KEY (team_id) REFERENCES teams (id) ON DELETE RESTRICT ON UPDATE CASCADE) AUTO_INCREMENT = 70000;
ALTER TABLE teams ADD CONSTRAINT captain FOREIGN KEY (captain_id) REFERENCES users (id) ON DELETE SET NULL ON UPDATE CASCADE;
CREATE TABLE posts (id MEDIUMINT AUTO_INCREMENT PRIMARY KEY, user_id INT UNSIGNED NOT NULL, slug INT NOT NULL, stars INT NOT NULL DEFAULT 0, UNIQUE (user_id, slug),
	CHECK (stars >= 0), FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE ON UPDATE CASCADE) AUTO_INCREMENT = 70000;
CREATE TABLE versions (post_id MEDIUMINT, number INT, made TIMESTAMP(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6), PRIMARY KEY (post_id, number),
	FOREIGN KEY (post_id) REFERENCES posts (id) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE remarks (id INT AUTO_INCREMENT PRIMARY KEY, post_id MEDIUMINT, number INT,
	CONSTRAINT about FOREIGN KEY (post_id, number) REFERENCES versions (post_id, number) ON DELETE CASCADE ON UPDATE CASCADE) AUTO_INCREMENT = 70000;
CREATE TABLE folders (id INT AUTO_INCREMENT PRIMARY KEY, parent_id INT, user_id INT UNSIGNED, FOREIGN KEY (parent_id) REFERENCES folders (id) ON DELETE CASCADE,
	FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE SET NULL ON UPDATE SET NULL) AUTO_INCREMENT = 70000;
CREATE TABLE visits (user_id INT UNSIGNED NOT NULL, page INT, at TIMESTAMP NULL DEFAULT CURRENT_TIMESTAMP,
	FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE OTHER.invoices (number INT PRIMARY KEY, user_id INT UNSIGNED NOT NULL, CONSTRAINT payer FOREIGN KEY (user_id) REFERENCES THIS.users (id));
CREATE TABLE tags (id INT AUTO_INCREMENT PRIMARY KEY, label INT NOT NULL, KEY (label)) AUTO_INCREMENT = 70000;
CREATE TABLE firings (writer INT, name VARCHAR(20), n BIGINT NOT NULL DEFAULT 0, PRIMARY KEY (writer, name));

CREATE TABLE seeds (i INT PRIMARY KEY);
INSERT INTO seeds WITH RECURSIVE n AS (SELECT 1 i UNION ALL SELECT i + 1 FROM n WHERE i < 500)
	SELECT w.i * 1000 + n.i FROM n, n w WHERE w.i <= 3 AND n.i NOT IN (9, 10);
INSERT INTO teams SELECT i, i, NULL FROM seeds WHERE i % 1000 < 12;
INSERT INTO users (id, team_id, email, seen) SELECT i, IF(i % 1000 < 5, i, NULL), i, IF(i % 2, ` + firstHalfPastOne + `, ` + secondHalfPastOne + `) FROM seeds WHERE i % 1000 < 12;
UPDATE teams SET captain_id = id;
INSERT INTO posts (id, user_id, slug) SELECT i, i - i % 1000 + LEAST(i % 1000, 11), i % 1000 FROM seeds;
INSERT INTO versions SELECT id, 1, seen FROM users;
INSERT INTO remarks SELECT post_id, post_id, number FROM versions;
INSERT INTO folders SELECT id, NULL, id FROM users;
UPDATE folders SET parent_id = id + 1 WHERE id % 1000 IN (1, 2, 3, 5, 6);
INSERT INTO visits SELECT id, 1, seen FROM users, (SELECT 1 UNION ALL SELECT 2) twice;
INSERT INTO OTHER.invoices SELECT id, id FROM users WHERE id % 1000 IN (1, 11);
INSERT INTO tags SELECT id, id FROM users;
DROP TABLE seeds`

var forumTriggers = [][3]string{
	{"triple", "BEFORE UPDATE ON users", "SET NEW.edits = OLD.edits * 3 % 1009"},
	{"add_one", "BEFORE UPDATE ON users", "SET NEW.edits = NEW.edits + 1"},
	{"leaving", "BEFORE DELETE ON users", "DO 0"},
	{"no_fives", "BEFORE INSERT ON posts", "IF NEW.slug = 5 THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'it''s five; no'; END IF"},
	{"first_version", "AFTER INSERT ON posts", "INSERT INTO versions (post_id, number) VALUES (NEW.id, 1)"},
	{"count_post", "AFTER INSERT ON posts", "UPDATE users SET posted = posted + 1 WHERE id = NEW.user_id"},
	{"post_changed", "AFTER UPDATE ON posts", "DO 0"},
	{"post_gone", "AFTER DELETE ON posts", "DO 0"},
	{"visited", "AFTER INSERT ON visits", "DO 0"},
}

func loadForum(s *site) {
	s.other = s.beside().Schema
	pool := s.inUTC().db
	testdb.Exec(s, pool, strings.Split(s.named(forumSchema), ";")...)
	s.exec("INSERT INTO firings (writer, name) VALUES (1, 'order'), (2, 'order'), (3, 'order')")
	for i, trigger := range forumTriggers {
		s.exec(fmt.Sprintf("INSERT INTO firings (writer, name) VALUES (1, '%[1]s'), (2, '%[1]s'), (3, '%[1]s')", trigger[0]),
			fmt.Sprintf("CREATE TRIGGER %[1]s %s FOR EACH ROW BEGIN %s; UPDATE firings SET n = n + 1 WHERE writer = @writer AND name = '%[1]s'; "+
				"UPDATE firings SET n = (n * 31 + %[4]d) %% 1000003 WHERE writer = @writer AND name = 'order'; END", trigger[0], trigger[1], trigger[2], i+1))
	}
}

// Sakila's rows cannot be divided among writers, so it has one.
var sakila = workload{
	load:    func(s *site) { s.LoadSample(s, "sakila", "sakila-schema.sql", "sakila-data.sql") },
	writers: 1,
	fenced:  "INSERT INTO actor (actor_id, first_name, last_name) VALUES (0, 'a', 'b')",
	watched: []string{"store", "staff", "rental", "payment"},
	statements: []string{
		"INSERT INTO rental (rental_id, rental_date, inventory_id, customer_id, staff_id) VALUES ({new}, NOW(), {1-5000}, {1-650}, {1-2})",
		"INSERT INTO payment (payment_id, customer_id, staff_id, rental_id, amount, payment_date) VALUES ({new}, {1-650}, {1-2}, {1-17000}, 1.5, NOW())",
		"INSERT INTO film (film_id, title, language_id) VALUES ({new}, {1-99}, {1-7})",
		"INSERT INTO actor (actor_id, first_name, last_name) VALUES ({new}, 'a', {1-99})",
		"INSERT INTO film_category (film_id, category_id) VALUES ({1-1000}, {1-17}) ON DUPLICATE KEY UPDATE last_update = NOW()",
		"REPLACE INTO film_actor (actor_id, film_id) VALUES ({1-200}, {1-1000})",
		"UPDATE rental SET return_date = NOW() WHERE rental_id = {1-16049}",
		"UPDATE film SET title = {1-99} WHERE film_id = {1-1000}",
		"UPDATE film SET film_id = {1-1000} WHERE film_id = {1-1000}",
		"UPDATE customer SET customer_id = {1-599} WHERE customer_id = {1-599}",
		"UPDATE customer SET customer_id = 0 WHERE customer_id = {1-599}",
		"UPDATE customer SET customer_id = {1-599} WHERE customer_id = 0",
		"UPDATE film SET film_id = 0 WHERE film_id = {1-1000}",
		"UPDATE rental SET rental_id = -rental_id WHERE rental_id = {1-16049}",
		"UPDATE IGNORE store SET manager_staff_id = {1-2}, address_id = {1-605} WHERE store_id = {1-2}",
		"UPDATE staff SET store_id = {1-3} WHERE staff_id = {1-2}",
		"UPDATE address SET phone = {1-99} WHERE address_id = {1-605}",
		"DELETE FROM rental WHERE rental_id = {1-16049}",
		"DELETE FROM rental WHERE rental_id IN ({1-16049}, {1-16049})",
		"DELETE FROM payment WHERE payment_id = {1-16049}",
		"DELETE FROM inventory WHERE inventory_id = {1-4581}",
		"DELETE FROM film WHERE film_id = {900-1100}",
		"SELECT * FROM customer_list WHERE ID = {1-599}",
		"SELECT COUNT(*), SUM(amount) FROM payment JOIN rental USING (rental_id) WHERE payment.customer_id = {1-599}",
	},
}
