#include "snapshot/s3_signature.h"

#include "base/crypto.h"
#include "snapshot/s3_text.h"

namespace space::snapshot {

S3Headers SignHeaders(S3Message message, const S3Credentials& credentials, std::string_view region,
                      Timestamp now) {
  constexpr std::string_view kAlgorithm = "AWS4-HMAC-SHA256";
  const UrlParts url = SplitUrl(message.url);
  const std::string time = CompactTime(now);
  const std::string digest = ToHex(Sha256(message.body));
  S3Headers headers = std::move(message.headers);
  headers["host"] = url.authority;
  headers["x-amz-content-sha256"] = digest;
  headers["x-amz-date"] = time;
  if (!credentials.session_token.empty())
    headers["x-amz-security-token"] = credentials.session_token;

  std::string lines;
  std::string names;
  for (const auto& [name, value] : headers) {
    lines += StrCat(name, ':', value, '\n');
    names += StrCat(names.empty() ? "" : ";", name);
  }
  const std::string canonical = StrCat(message.method, '\n', url.path, '\n', url.query, '\n', lines,
                                       '\n', names, '\n', digest);
  const std::string scope = StrCat(time.substr(0, 8), '/', region, "/s3/aws4_request");
  std::string key = "AWS4" + credentials.secret;
  for (const std::string_view part : Split(scope, '/')) key = HmacSha256(key, part);
  const std::string signature = ToHex(
      HmacSha256(key, StrCat(kAlgorithm, '\n', time, '\n', scope, '\n', ToHex(Sha256(canonical)))));
  headers["authorization"] = StrCat(kAlgorithm, " Credential=", credentials.key_id, '/', scope,
                                    ", SignedHeaders=", names, ", Signature=", signature);
  return headers;
}

}  // namespace space::snapshot
