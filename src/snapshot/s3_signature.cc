#include "snapshot/s3_signature.h"

#include "base/aws_signature.h"
#include "base/crypto.h"
#include "snapshot/s3_text.h"

namespace space::snapshot {

S3Headers SignHeaders(S3Message message, const S3Credentials& credentials, std::string_view region,
                      Timestamp now, std::string_view service) {
  const UrlParts url = SplitUrl(message.url);
  const std::string time = CompactTime(now);
  aws::CanonicalRequest request{std::string(message.method), std::string(url.path),
                                std::string(url.query), std::move(message.headers),
                                ToHex(Sha256(message.body))};
  S3Headers& headers = request.headers;
  headers["host"] = url.authority;
  headers["x-amz-content-sha256"] = request.payload_hash;
  headers["x-amz-date"] = time;
  if (!credentials.session_token.empty())
    headers["x-amz-security-token"] = credentials.session_token;

  const auto key = aws::SigningKey::Derive(credentials.secret, aws::ScopeOf(time, region, service));
  headers.emplace("authorization",
                  request.Authorization(credentials.key_id, key, request.Signature(key, time)));
  return headers;
}

}  // namespace space::snapshot
