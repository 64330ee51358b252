-- +goose Up
CREATE TABLE posts (id BIGINT PRIMARY KEY, user_id BIGINT NOT NULL, title VARCHAR(100) NOT NULL, editor_id BIGINT, FOREIGN KEY (user_id) REFERENCES users (id));

-- +goose Down
DROP TABLE posts;
