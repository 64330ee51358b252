-- name: CreateUser :one
INSERT INTO users (id, email) VALUES ($1, $2) RETURNING *;

-- name: CreatePost :exec
INSERT INTO posts (id, user_id, title, editor_id) VALUES ($1, $2, $3, $4);

-- name: UserByEmail :one
SELECT * FROM users WHERE email = $1;

-- name: Byline :one
SELECT u.email, p.title, p.editor_id FROM posts p JOIN users u ON u.id = p.user_id WHERE p.id = $1;

-- name: Emails :many
SELECT email FROM users ORDER BY email LIMIT $1;
