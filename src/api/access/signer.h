// Tokens and page cursors. They are signed, so none is stored, and any server with the key honours
// them. A token names the API key that it was given to, and is good only while that key is: give
// what these read from a token to Access::AdmitHolder.
#pragma once

#include <string>
#include <string_view>

#include "base/time.h"
#include "store/key_table.h"

namespace space::api {

enum class TokenKind : uint8_t {
  kPreview,  // For one opening of a port. Its subject is the exposure's grant.
  kAccess,   // For all that is in one sandbox.
  kTraffic,  // For a sandbox's ports alone.
  kVolume,   // For the files of one volume.
};

class Signer {
 public:
  explicit Signer(std::string key) : key_(std::move(key)) {}

  std::string MakeStreamToken(const KeyId& holder, std::string_view session,
                              Timestamp expires_at) const;
  Result<KeyId> ReadStreamToken(std::string_view token, std::string_view session,
                                Timestamp now) const;

  std::string MakeToken(TokenKind kind, const KeyId& holder, std::string_view subject) const;
  // Nothing unless it is a token of this kind and subject.
  std::optional<KeyId> ReadToken(TokenKind kind, std::string_view token,
                                 std::string_view subject) const;
  // Which sandbox an access token says that it is for, or empty. This proves nothing.
  static std::string_view SandboxNamedBy(std::string_view token);

  // A cursor works only for the listing, named by `scope`, that it came from.
  std::string MakeCursor(std::string_view scope, std::string_view position) const;
  Result<std::string> ReadCursor(std::string_view scope, std::string_view cursor) const;

 private:
  std::string Sign(std::string_view purpose, std::string_view subject,
                   std::string_view value) const;
  // How every token ends: its holder, and the signature of that and `text`.
  std::string Endorse(const KeyId& holder, std::string_view purpose, std::string_view text) const;
  // The key that the end of a token names. This proves nothing.
  KeyId HolderNamedBy(std::string_view token) const;

  std::string key_;
};

}  // namespace space::api
