// Tokens and page cursors. They are signed, so none is stored, and any server with the key honours
// them.
#pragma once

#include <string>
#include <string_view>

#include "base/time.h"

namespace space::api {

class Signer {
 public:
  explicit Signer(std::string key) : key_(std::move(key)) {}

  std::string MakeStreamToken(std::string_view session, Timestamp expires_at) const;
  Result<> CheckStreamToken(std::string_view token, std::string_view session, Timestamp now) const;

  std::string MakePreviewToken(std::string_view grant) const;

  // For all that is in one sandbox, and for its ports alone. They last as long as it does.
  std::string MakeAccessToken(std::string_view sandbox) const;
  std::string MakeTrafficToken(std::string_view sandbox) const;
  // Which sandbox an access token says that it is for, or empty. This proves nothing.
  static std::string_view SandboxNamedBy(std::string_view token);

  // For the files of one volume, as long as it exists.
  std::string MakeVolumeToken(std::string_view volume) const;

  // A cursor works only for the listing, named by `scope`, that it came from.
  std::string MakeCursor(std::string_view scope, std::string_view position) const;
  Result<std::string> ReadCursor(std::string_view scope, std::string_view cursor) const;

 private:
  std::string Sign(std::string_view purpose, std::string_view subject,
                   std::string_view value) const;

  std::string key_;
};

}  // namespace space::api
