package dsn

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// applySSLMode turns the ssl-mode option of MySQL's own clients, which hosting services put in their URLs, into the
// driver's TLS settings.
func applySSLMode(config *mysql.Config) error {
	for option, value := range config.Params {
		switch strings.ToLower(strings.NewReplacer("-", "", "_", "").Replace(option)) {
		case "sslca", "sslcapath", "sslcert", "sslkey":
			return errors.New("the DSN names a certificate file, which is not read from there: name a certificate authority in SSL_CERT_FILE. Client certificates are not supported")
		case "sslmode":
			if config.TLSConfig != "" {
				return errors.New("the DSN sets TLS twice: keep one of tls and ssl-mode")
			}
			delete(config.Params, option)
			if err := setSSLMode(config, value); err != nil {
				return err
			}
		}
	}
	return nil
}

func setSSLMode(config *mysql.Config, mode string) error {
	switch strings.ToUpper(mode) {
	case "DISABLED":
		config.TLSConfig = "false"
	case "PREFERRED":
		config.TLSConfig = "preferred"
	case "REQUIRED": // encrypted, whoever is at the other end
		config.TLSConfig = "skip-verify"
	case "VERIFY_CA":
		config.TLSConfig = "skip-verify"
		config.TLS = &tls.Config{InsecureSkipVerify: true, VerifyConnection: verifyAuthority}
	case "VERIFY_IDENTITY":
		config.TLSConfig = "true"
	default:
		return errors.New("the DSN's ssl-mode is not one of DISABLED, PREFERRED, REQUIRED, VERIFY_CA and VERIFY_IDENTITY")
	}
	return nil
}

// verifyAuthority checks who signed the server's certificate, and not which host it is for.
func verifyAuthority(state tls.ConnectionState) error {
	intermediates := x509.NewCertPool()
	for _, certificate := range state.PeerCertificates[1:] {
		intermediates.AddCert(certificate)
	}
	_, err := state.PeerCertificates[0].Verify(x509.VerifyOptions{Intermediates: intermediates})
	return err
}
