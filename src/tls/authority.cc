#include "tls/authority.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <vector>

#include "base/crypto.h"
#include "base/files.h"

namespace space::tls {
namespace {

constexpr int kAuthorityDays = 20 * 365;
constexpr int kServerDays = 90;

struct Subject {
  std::string name;
  EVP_PKEY* key = nullptr;
  int days = 0;
  std::vector<std::pair<int, std::string>> extensions;
};

Subject AuthoritySubject(std::string_view name, const Key& key, int path_length) {
  return {std::string(name),
          key.get(),
          kAuthorityDays,
          {{NID_basic_constraints, StrCat("critical,CA:TRUE,pathlen:", path_length)},
           {NID_key_usage, "critical,keyCertSign,cRLSign"}}};
}

// With no issuer, the certificate is self-signed.
Result<Certificate> Issue(Subject subject, X509* issuer, EVP_PKEY* signing_key) {
  const Certificate made(X509_new(), X509_free);
  X509* certificate = made.get();
  if (issuer == nullptr) issuer = certificate;
  uint64_t serial = 0;
  RandomBytes(sizeof(serial)).copy(reinterpret_cast<char*>(&serial), sizeof(serial));
  // A common name holds 64 characters. Clients go by the alternative name.
  const std::string common = subject.name.substr(0, 64);
  bool done =
      X509_set_version(certificate, X509_VERSION_3) == 1 &&
      ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial >> 1 | 1) == 1 &&
      // Backdated by two days, for a guest whose clock is behind.
      X509_time_adj_ex(X509_getm_notBefore(certificate), -2, 0, nullptr) != nullptr &&
      X509_time_adj_ex(X509_getm_notAfter(certificate), subject.days, 0, nullptr) != nullptr &&
      X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), NID_commonName, MBSTRING_UTF8,
                                 reinterpret_cast<const unsigned char*>(common.c_str()), -1, -1,
                                 0) == 1 &&
      X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) == 1 &&
      X509_set_pubkey(certificate, subject.key) == 1;
  // Strict clients, such as Python 3.13, need both identifiers.
  subject.extensions.insert(subject.extensions.end(),
                            {{NID_subject_key_identifier, "hash"},
                             {NID_authority_key_identifier, "keyid:always"},
                             {NID_ext_key_usage, "serverAuth"}});
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  for (const auto& [id, value] : subject.extensions) {
    X509_EXTENSION* extension = X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str());
    done = done && extension != nullptr && X509_add_ext(certificate, extension, -1) == 1;
    X509_EXTENSION_free(extension);
  }
  if (!done || X509_sign(certificate, signing_key, EVP_sha256()) <= 0)
    return LibraryError("making a certificate");
  return made;
}

template <typename Write>
std::string WritePem(Write write) {
  const std::unique_ptr<BIO, int (*)(BIO*)> out(BIO_new(BIO_s_mem()), BIO_free);
  write(out.get());
  char* text = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(out.get(), &text));
  return {text, size};
}

}  // namespace

Error LibraryError(std::string_view action) {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return MakeError(ErrorKind::kInternal, action, ": ", reason != nullptr ? reason : "it failed");
}

std::shared_ptr<BIO> ReadFrom(std::string_view text) {
  return {BIO_new_mem_buf(text.empty() ? "" : text.data(), static_cast<int>(text.size())),
          BIO_free};
}

Result<Key> MakeKey() {
  const Key key(EVP_EC_gen("P-256"), EVP_PKEY_free);
  if (!key) return LibraryError("making a key");
  return key;
}

Result<Authority> Authority::MakeRoot(std::string_view name) {
  Authority root;
  TRY_ASSIGN(root.key_, MakeKey());
  TRY_ASSIGN(root.certificate_,
             Issue(AuthoritySubject(name, root.key_, 1), nullptr, root.key_.get()));
  return root;
}

Result<Authority> Authority::ReadOrMakeRoot(const std::string& path, std::string_view name) {
  if (!Exists(path)) {
    TRY_ASSIGN(const Authority root, MakeRoot(StrCat(name, ' ', ToHex(RandomBytes(4)))));
    TRY(ReplaceFile(path, root.ToPem(), 0600));
  }
  TRY_ASSIGN(const std::string pem, ReadFile(path));
  Result<Authority> root = FromPem(pem);
  if (!root) return root.error().In(path);
  return root;
}

Result<Authority> Authority::FromPem(std::string_view pem) {
  const std::shared_ptr<BIO> in = ReadFrom(pem);
  Authority authority;
  authority.certificate_.reset(PEM_read_bio_X509(in.get(), nullptr, nullptr, nullptr), X509_free);
  authority.key_.reset(PEM_read_bio_PrivateKey(in.get(), nullptr, nullptr, nullptr), EVP_PKEY_free);
  if (!authority.certificate_ || !authority.key_)
    return LibraryError("reading a certificate and its key");
  return authority;
}

Result<Authority> Authority::Delegate(std::string_view name) const {
  Authority child;
  TRY_ASSIGN(child.key_, MakeKey());
  TRY_ASSIGN(child.certificate_,
             Issue(AuthoritySubject(name, child.key_, 0), certificate_.get(), key_.get()));
  return child;
}

Result<Certificate> Authority::Certify(const std::string& host, const Key& key) const {
  // A comma would start another name.
  if (host.find(',') != std::string::npos)
    return MakeError(ErrorKind::kInvalid, Quote(host), " is not a host name");
  return Issue({host,
                key.get(),
                kServerDays,
                {{NID_basic_constraints, "critical,CA:FALSE"},
                 {NID_key_usage, "critical,digitalSignature"},
                 {NID_subject_alt_name, "DNS:" + host}}},
               certificate_.get(), key_.get());
}

std::string Authority::CertificatePem() const {
  return WritePem([this](BIO* out) { PEM_write_bio_X509(out, certificate_.get()); });
}

std::string Authority::ToPem() const {
  return CertificatePem() + WritePem([this](BIO* out) {
           PEM_write_bio_PrivateKey(out, key_.get(), nullptr, nullptr, 0, nullptr, nullptr);
         });
}

std::string Authority::HashedFileName() const {
  const uint32_t hash = htobe32(X509_subject_name_hash(certificate_.get()));
  return ToHex({reinterpret_cast<const char*>(&hash), sizeof(hash)}) + ".0";
}

}  // namespace space::tls
