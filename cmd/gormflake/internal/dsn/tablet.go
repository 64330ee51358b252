package dsn

import (
	"errors"
	"net"
)

// TabletFlags returns the flags with which Vitess's vttablet reaches the server of a MySQL DSN, as securely. They have no account.
func TabletFlags(text string) ([]string, error) {
	config, err := MySQL(text)
	if err != nil {
		return nil, err
	}
	flags := []string{"--db-socket=" + config.Addr}
	if config.Net != "unix" {
		host, port, err := net.SplitHostPort(config.Addr)
		if err != nil {
			return nil, errors.New("the DSN needs a host and a port")
		}
		flags = []string{"--db-host=" + host, "--db-port=" + port}
	}
	switch {
	case config.TLS != nil && config.TLS.VerifyConnection != nil:
		flags = append(flags, "--db-ssl-mode=verify_ca")
	case config.TLSConfig == "true":
		flags = append(flags, "--db-ssl-mode=verify_identity")
	case config.TLSConfig == "skip-verify":
		flags = append(flags, "--db-ssl-mode=required")
	case config.TLSConfig == "preferred":
		flags = append(flags, "--db-ssl-mode=preferred")
	}
	return flags, nil
}
