#include "tls/trust.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "wire/codec.h"

namespace space::tls {
namespace {

struct Record {
  uint32_t subject_hash = 0;
  uint32_t size = 0;
};

uint32_t HashOf(const X509_NAME* name) {
  return static_cast<uint32_t>(X509_NAME_hash_ex(name, nullptr, nullptr, nullptr));
}

// Adds every root with this subject to the store, where OpenSSL then looks for the right one.
int FindBySubject(X509_LOOKUP* lookup, X509_LOOKUP_TYPE type, const X509_NAME* name,
                  X509_OBJECT* found) {
  if (type != X509_LU_X509) return 0;
  X509_STORE* store = X509_LOOKUP_get_store(lookup);
  const uint32_t hash = HashOf(name);
  auto rest = *static_cast<const std::string_view*>(X509_LOOKUP_get_method_data(lookup));
  while (rest.size() >= sizeof(Record)) {
    const auto record = wire::Decoder(rest).Read<Record>();
    const std::string_view der = rest.substr(sizeof(Record), record.size);
    rest.remove_prefix(sizeof(Record) + der.size());
    if (record.subject_hash != hash) continue;
    const auto* bytes = reinterpret_cast<const unsigned char*>(der.data());
    const Certificate root(d2i_X509(nullptr, &bytes, std::ssize(der)), X509_free);
    if (root) X509_STORE_add_cert(store, root.get());
  }
  X509* root = X509_OBJECT_get0_X509(
      X509_OBJECT_retrieve_by_subject(X509_STORE_get0_objects(store), type, name));
  if (root == nullptr || X509_OBJECT_set1_X509(found, root) != 1) return 0;
  X509_free(root);  // The caller takes a reference of its own.
  return 1;
}

void Unmap(X509_LOOKUP* lookup) {
  const std::unique_ptr<std::string_view> index(
      static_cast<std::string_view*>(X509_LOOKUP_get_method_data(lookup)));
  if (index) munmap(const_cast<char*>(index->data()), index->size());
}

}  // namespace

Result<std::string> IndexRoots(std::string_view pem) {
  const std::shared_ptr<BIO> in = ReadFrom(pem);
  std::string index;
  ERR_clear_error();
  while (
      const Certificate root{PEM_read_bio_X509(in.get(), nullptr, nullptr, nullptr), X509_free}) {
    unsigned char* der = nullptr;
    const auto size = static_cast<uint32_t>(std::max(i2d_X509(root.get(), &der), 0));
    index += wire::Encode(Record{HashOf(X509_get_subject_name(root.get())), size});
    index.append(reinterpret_cast<const char*>(der), size);
    OPENSSL_free(der);
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
    return LibraryError("a certificate is damaged").As(ErrorKind::kInvalid);
  ERR_clear_error();
  if (index.empty()) {
    return MakeError(ErrorKind::kInvalid,
                     "it holds no PEM certificate (-----BEGIN CERTIFICATE-----, in UTF-8)");
  }
  return index;
}

Result<Context> MakeClientContext(const Fd& roots) {
  static X509_LOOKUP_METHOD* const kMethod = [] {
    X509_LOOKUP_METHOD* method = X509_LOOKUP_meth_new("index");
    X509_LOOKUP_meth_set_get_by_subject(method, FindBySubject);
    X509_LOOKUP_meth_set_free(method, Unmap);
    return method;
  }();
  TRY_ASSIGN(Context context, MakeContext());
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  // Avoid fstat: glibc implements it with newfstatat, which a gateway's filter forbids.
  const off_t size = lseek(roots.get(), 0, SEEK_END);
  TRY(CheckSystem(size, "measuring the trusted roots"));
  if (size == 0) return context;
  X509_LOOKUP* lookup = X509_STORE_add_lookup(SSL_CTX_get_cert_store(context.get()), kMethod);
  if (lookup == nullptr) return LibraryError("trusting roots");
  const void* index = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, roots.get(), 0);
  if (index == MAP_FAILED) return SystemError("mapping the trusted roots");
  X509_LOOKUP_set_method_data(lookup, new std::string_view(static_cast<const char*>(index), size));
  return context;
}

}  // namespace space::tls
