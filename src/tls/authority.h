// Certificate authorities with P-256 keys, for TLS servers only.
#pragma once

#include <openssl/types.h>

#include <memory>
#include <string>

#include "base/result.h"

namespace space::tls {

using Certificate = std::shared_ptr<X509>;
using Key = std::shared_ptr<EVP_PKEY>;

// Describes OpenSSL's latest error, and clears its queue.
Error LibraryError(std::string_view action);
// For OpenSSL's PEM readers. It points into `text`.
std::shared_ptr<BIO> ReadFrom(std::string_view text);

Result<Key> MakeKey();

class Authority {
 public:
  // A root can sign intermediate authorities, which sign servers' certificates.
  static Result<Authority> MakeRoot(std::string_view name);
  // Reads the root at `path`. If there is none, makes one whose name starts with `name`.
  static Result<Authority> ReadOrMakeRoot(const std::string& path, std::string_view name);
  // From what ToPem gave.
  static Result<Authority> FromPem(std::string_view pem);

  // Makes an intermediate authority, which can sign only servers' certificates.
  Result<Authority> Delegate(std::string_view name) const;
  // Valid for 90 days.
  Result<Certificate> Certify(const std::string& host, const Key& key) const;

  const Certificate& certificate() const { return certificate_; }
  std::string CertificatePem() const;
  // The PEM includes the private key.
  std::string ToPem() const;
  // What OpenSSL looks for in a directory of certificates, such as "5ad8a5d6.0".
  std::string HashedFileName() const;

 private:
  Certificate certificate_;
  Key key_;
};

}  // namespace space::tls
