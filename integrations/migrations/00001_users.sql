-- +goose Up
CREATE TABLE users (id BIGINT PRIMARY KEY, email VARCHAR(100) NOT NULL UNIQUE);

-- +goose Down
DROP TABLE users;
