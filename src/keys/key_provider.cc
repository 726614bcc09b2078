#include "keys/key_provider.h"

#include "base/crypto.h"

namespace space::keys {
namespace {

constexpr std::string_view kContext = "space data key";

// Names a key without telling anything about it.
std::string PrefixOf(std::string_view key) {
  return StrCat("file:", ToHex(HmacSha256(key, "name")).substr(0, 16), ':');
}

class KeyFile final : public KeyProvider {
 public:
  explicit KeyFile(ReadText read) : read_(std::move(read)) {}

  Async<std::string> Wrap(std::string plain) override {
    CO_TRY_ASSIGN(const std::vector<std::string> keys, co_await ReadKeys());
    co_return PrefixOf(keys.front()) + ToBase64(Encrypt(keys.front(), plain, kContext));
  }

  Async<std::string> Unwrap(std::string wrapped) override {
    CO_TRY_ASSIGN(const std::vector<std::string> keys, co_await ReadKeys());
    const size_t cut = wrapped.rfind(':');
    for (const std::string& key : keys) {
      if (!wrapped.starts_with(PrefixOf(key))) continue;
      if (auto plain = Decrypt(key, FromBase64(wrapped.substr(cut + 1)).value_or(""), kContext))
        co_return std::move(*plain);
      co_return MakeError(ErrorKind::kInvalid, "the wrapped data key in the database is damaged");
    }
    co_return MakeError(ErrorKind::kNotFound, "the key file does not have the key ",
                        Quote(wrapped.substr(0, cut)));
  }

 private:
  // Errors never quote a line, since it may be a key.
  Async<std::vector<std::string>> ReadKeys() {
    const Result<std::string> text = co_await read_();
    if (!text) co_return text.error().In("the key file");
    std::vector<std::string> keys;
    for (size_t number = 0; std::string_view line : Split(*text, '\n')) {
      ++number;
      line = Trim(line);
      if (line.empty() || line.starts_with('#')) continue;
      if (keys.emplace_back(FromBase64(line).value_or("")).size() == 32) continue;
      co_return MakeError(
          ErrorKind::kInvalid, "line ", number,
          " of the key file is not 32 bytes in base64, as `openssl rand -base64 32` "
          "prints them");
    }
    if (keys.empty()) co_return MakeError(ErrorKind::kInvalid, "the key file has no key");
    co_return keys;
  }

  ReadText read_;
};

class VaultTransit final : public KeyProvider {
 public:
  VaultTransit(egress::VaultClient* client, TransitKey key)
      : client_(client), key_(std::move(key)) {}

  Async<std::string> Wrap(std::string plain) override {
    CO_TRY_ASSIGN(const json::object data,
                  co_await Call("encrypt", {{"plaintext", ToBase64(plain)}}));
    co_return StringAt(data, "ciphertext");
  }

  Async<std::string> Unwrap(std::string wrapped) override {
    CO_TRY_ASSIGN(const json::object data, co_await Call("decrypt", {{"ciphertext", wrapped}}));
    co_return FromBase64(StringAt(data, "plaintext")).value_or("");
  }

 private:
  Async<json::object> Call(std::string verb, json::object body) {
    return client_->Call(key_.vault, StrCat(key_.mount, '/', verb, '/', key_.name),
                         std::move(body));
  }

  egress::VaultClient* client_;
  TransitKey key_;
};

Async<std::string> Given(std::string text) { co_return text; }

}  // namespace

std::unique_ptr<KeyProvider> MakeSharedKey(const std::string& key) {
  return MakeKeyFile(std::bind_front(Given, ToBase64(key)));
}

std::unique_ptr<KeyProvider> MakeKeyFile(ReadText read) {
  return std::make_unique<KeyFile>(std::move(read));
}

std::unique_ptr<KeyProvider> MakeVaultTransit(egress::VaultClient* client, TransitKey key) {
  return std::make_unique<VaultTransit>(client, std::move(key));
}

}  // namespace space::keys
