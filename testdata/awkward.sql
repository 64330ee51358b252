-- Tables that a careless migration would damage. OTHER stands for a second database.
-- A line that ends in a semicolon ends a statement.
SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', foreign_key_checks = 0;
CREATE TABLE users (
  id INT UNSIGNED NOT NULL AUTO_INCREMENT COMMENT 'it''s an int, AUTO_INCREMENT \\ (really)',
  boss_id INT UNSIGNED DEFAULT NULL,
  team_id SMALLINT(4) ZEROFILL DEFAULT 1,
  name VARCHAR(20) CHARACTER SET latin1 NOT NULL DEFAULT 'é',
  born DATETIME NOT NULL DEFAULT '0000-00-00 00:00:00',
  PRIMARY KEY (id),
  FOREIGN KEY (boss_id) REFERENCES users (id) ON DELETE SET NULL,
  CONSTRAINT to_team FOREIGN KEY (team_id) REFERENCES teams (id) ON DELETE RESTRICT ON UPDATE CASCADE,
  KEY by_name (name)
) AUTO_INCREMENT = 1000 COMMENT 'people';
CREATE TABLE teams (
  id SMALLINT(4) ZEROFILL NOT NULL AUTO_INCREMENT PRIMARY KEY,
  owner_id INT UNSIGNED INVISIBLE,
  CONSTRAINT to_owner FOREIGN KEY (owner_id) REFERENCES users (id)
);
CREATE TABLE `order` (
  `select` MEDIUMINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
  `user id` INT UNSIGNED NOT NULL,
  code CHAR(3) NOT NULL DEFAULT '',
  UNIQUE KEY (`user id`, code),
  FOREIGN KEY (`user id`) REFERENCES users (id) ON DELETE CASCADE
);
CREATE TABLE `línea.``x``; --` (
  `clé` TINYINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
  `a``b` INT UNSIGNED CHECK (`a``b` > 0),
  code CHAR(3),
  CONSTRAINT `fk ``é` FOREIGN KEY (`a``b`, code) REFERENCES `order` (`user id`, code) ON DELETE NO ACTION
);
CREATE TABLE OTHER.passports (
  holder INT UNSIGNED NOT NULL PRIMARY KEY,
  FOREIGN KEY (holder) REFERENCES THIS.users (id)
);
CREATE TABLE audit (who SMALLINT NOT NULL, what VARCHAR(9), user_id VARCHAR(11), KEY (who));
CREATE TRIGGER watch AFTER INSERT ON users FOR EACH ROW INSERT INTO audit (what, who) VALUES ('new, (user)', NEW.id);
CREATE VIEW bosses AS SELECT id, name FROM users WHERE boss_id IS NULL;
INSERT INTO users (id, boss_id, team_id, name) VALUES (0, NULL, 1, 'zero'), (1, NULL, 1, 'a'), (2, 1, NULL, 'b');
UPDATE users SET born = '2020-02-30' WHERE id = 1;
INSERT INTO teams (id, owner_id) VALUES (1, 1);
-- The last row is an orphan from long ago.
INSERT INTO `order` VALUES (-1, 1, 'x'), (7, 0, 'y'), (8, 404, 'z');
INSERT INTO `línea.``x``; --` VALUES (126, 1, 'x');
INSERT INTO OTHER.passports VALUES (2);
