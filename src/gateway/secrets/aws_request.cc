#include "gateway/secrets/aws_request.h"

#include <algorithm>

#include "base/crypto.h"
#include "gateway/common/refusal.h"
#include "http/form.h"

namespace space::gateway {
namespace {

constexpr std::string_view kHashHeader = "x-amz-content-sha256";
constexpr std::string_view kSignedChunks = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD";
constexpr size_t kSignatureDigits = 64;

http::Fields ParametersOf(const Head& request) {
  const size_t mark = request.target.find('?');
  if (mark == std::string::npos) return {};
  return http::ParseForm(std::string_view(request.target).substr(mark + 1));
}

// From "ALGORITHM Credential=..., SignedHeaders=..., Signature=...".
std::string_view PartOf(std::string_view authorization, std::string_view name) {
  const size_t at = authorization.find(name);
  if (at == std::string_view::npos) return "";
  authorization.remove_prefix(at + name.size());
  return authorization.substr(0, authorization.find_first_of(", "));
}

std::string CanonicalQuery(http::Fields parameters) {
  for (auto& [name, value] : parameters) {
    name = http::PercentEncode(name);
    value = http::PercentEncode(value);
  }
  std::ranges::sort(parameters);
  std::string query;
  for (const auto& [name, value] : parameters)
    query += StrCat(query.empty() ? "" : "&", name, '=', value);
  return query;
}

std::string WithSingleSpaces(std::string_view value) {
  std::string text(Trim(value));
  std::ranges::replace(text, '\t', ' ');
  const auto spare = std::ranges::unique(text, [](char a, char b) { return a == ' ' && b == ' '; });
  text.erase(spare.begin(), spare.end());
  return text;
}

// Most of STS's other actions return real credentials.
bool OnlyAsksWhoItIs(const Head& request, std::string_view body) {
  http::Fields parameters = ParametersOf(request);
  std::erase_if(parameters, [](const auto& each) {
    return each.first.starts_with("X-Amz-") && !EqualsIgnoringCase(each.first, "X-Amz-Target");
  });
  std::ranges::move(http::ParseForm(body.substr(0, kKiB)), std::back_inserter(parameters));
  std::erase_if(parameters, [](const auto& each) {
    return each.first == "Version" && IsMadeOf(each.second, "0123456789-");
  });
  return parameters == http::Fields{{"Action", "GetCallerIdentity"}} && body.size() < kKiB &&
         request.path() == "/" && request.Get("X-Amz-Target").empty();
}

bool HasForm(const Head& request) {
  return std::ranges::any_of(request.headers, [](const auto& header) {
    return EqualsIgnoringCase(header.first, "Content-Type") &&
           http::MediaType(header.second) == http::kFormType;
  });
}

bool IssuesCredentials(std::string_view action) {
  const std::string name = ToLower(action);
  return name.starts_with("assume") || name == "createloginprofile" ||
         name == "createserviceaccount" || name.ends_with("accesskey") ||
         name.ends_with("specificcredential") || name == "getsessiontoken" ||
         name == "getfederationtoken";
}

// AWS checks that a signature names the service that it is sent to. Stores such as SeaweedFS do
// not, and serve STS and IAM beside S3. S3's own requests have no Action, and post no form to "/".
bool IsMeantForAnotherService(const Head& request, std::string_view body, bool as_s3) {
  const std::string_view target = request.target;
  const bool posts = request.method == "POST";
  if (posts && request.path() == "/" &&
      http::MediaType(request.Get("Content-Type")).starts_with("multipart/"))
    return true;
  for (std::string_view form : {target.substr(std::min(request.path().size() + 1, target.size())),
                                posts && HasForm(request) ? body : ""}) {
    while (!form.empty()) {
      const std::string_view pair = form.substr(0, form.find('&'));
      form.remove_prefix(std::min(pair.size() + 1, form.size()));
      const std::string text = http::PercentDecode(pair.substr(0, 200));
      if (ToLower(text).starts_with("action=") && (as_s3 || IssuesCredentials(text.substr(7))))
        return true;
    }
  }
  return false;
}

Error CannotSign(const auto&... why) {
  return Denied("secret", StrCat("the gateway does not sign this request: ", why...));
}

}  // namespace

Result<std::string> ChunkSigner::Feed(std::string_view piece) {
  constexpr std::string_view kExtension = ";chunk-signature=";
  constexpr size_t kLongestLine = 16 + kExtension.size() + kSignatureDigits + 2;
  static const std::string kHashOfNothing = ToHex(Sha256(""));
  buffer_ += piece;
  size_t done = 0;
  while (!past_last_chunk_) {
    const std::string_view rest = std::string_view(buffer_).substr(done);
    const size_t line = rest.substr(0, kLongestLine).find("\r\n");
    if (line == std::string_view::npos && rest.size() < kLongestLine) break;
    const size_t mark = rest.substr(0, kLongestLine).find(kExtension);
    const std::optional<size_t> size = ParseInt<size_t>(rest.substr(0, std::min(mark, line)), 16);
    if (!size || mark > line || line != mark + kExtension.size() + kSignatureDigits)
      return Malformed("its body is not in signed chunks");
    if (*size > kMaxChunkBytes) return Malformed("a signed chunk is larger than 16 MiB");
    // Only a chunk with data ends in a line break of its own.
    const size_t whole = line + 2 + (*size > 0 ? *size + 2 : 0);
    if (rest.size() < whole) break;
    previous_ = key_.Sign(
        "-PAYLOAD", time_,
        StrCat(previous_, '\n', kHashOfNothing, '\n', ToHex(Sha256(rest.substr(line + 2, *size)))));
    buffer_.replace(done + line - kSignatureDigits, kSignatureDigits, previous_);
    done += whole;
    past_last_chunk_ = *size == 0;
  }
  if (past_last_chunk_ && buffer_.size() - done > 16 * kKiB)
    return Malformed("its trailers are too large");
  std::string chunks = buffer_.substr(0, done);
  buffer_.erase(0, done);
  return chunks;
}

Result<std::string> ChunkSigner::Finish() {
  constexpr std::string_view kName = "x-amz-trailer-signature:";
  if (!past_last_chunk_) return Malformed("its body ends before its last signed chunk");
  const size_t at = buffer_.find(kName);
  if (at == std::string::npos) return std::exchange(buffer_, {});
  const size_t digits = buffer_.find_first_not_of(' ', at + kName.size());
  if (digits == std::string::npos || buffer_.size() - digits < kSignatureDigits)
    return Malformed("its trailers' signature is cut short");
  std::string trailers;
  for (const std::string_view line : Split(std::string_view(buffer_).substr(0, at), '\n')) {
    const size_t colon = line.find(':');
    if (colon != std::string_view::npos)
      trailers += StrCat(ToLower(line.substr(0, colon)), ':', Trim(line.substr(colon + 1)), '\n');
  }
  buffer_.replace(digits, kSignatureDigits,
                  key_.Sign("-TRAILER", time_, StrCat(previous_, '\n', ToHex(Sha256(trailers)))));
  return std::exchange(buffer_, {});
}

std::optional<AwsRequest> AwsRequest::Read(const Head& request) {
  AwsRequest read;
  std::string algorithm;
  std::string credential;
  if (const std::string_view header = request.Get("Authorization"); header.starts_with("AWS4-")) {
    algorithm = header.substr(0, header.find(' '));
    credential = PartOf(header, "Credential=");
    read.signed_headers_ = PartOf(header, "SignedHeaders=");
  } else if (request.target.find("X-Amz-Credential=") != std::string::npos) {
    const http::Fields parameters = ParametersOf(request);
    const auto get = [&](auto name) { return http::FindHeader(parameters, name).value_or(""); };
    algorithm = get("X-Amz-Algorithm");
    credential = get("X-Amz-Credential");
    read.signed_headers_ = get("X-Amz-SignedHeaders");
    read.time_ = get("X-Amz-Date");
    read.presigned_ = true;
  } else {
    return std::nullopt;
  }
  const std::vector<std::string_view> parts = Split(credential, '/');
  read.key_id_ = parts.front();
  read.is_version_4_ = algorithm == aws::kAlgorithm && parts.size() == 5;
  if (read.is_version_4_) {
    read.region_ = parts[2];
    read.service_ = parts[3];
  }
  return read;
}

bool AwsRequest::NeedsBody(const Head& request) const {
  const bool unhashed = request.Get(kHashHeader).empty() && !(presigned_ && is_s3());
  return is_version_4_ && request.has_body &&
         (unhashed || service_ == "sts" || (request.method == "POST" && HasForm(request)));
}

Result<std::string> AwsRequest::Prepare(const Head& request, std::string_view body,
                                        const std::vector<std::string>& services, Timestamp now) {
  constexpr std::string_view kNameCharacters = "abcdefghijklmnopqrstuvwxyz0123456789-";
  if (!is_version_4_)
    return CannotSign("it knows only Signature Version 4, not 4a; use a regional endpoint");
  // Some servers other than AWS's accept any region, even none.
  if (!IsMadeOf(service_, kNameCharacters) || !IsMadeOf("-" + ToLower(region_), kNameCharacters) ||
      region_.size() + service_.size() > 128)
    return CannotSign("its signature names no valid region and service");
  if (const Result<> allowed = policy::CheckAwsService(services, service_); !allowed)
    return CannotSign(allowed.error().message);
  if (service_ == "sts" && services.empty() && !OnlyAsksWhoItIs(request, body)) {
    return CannotSign(
        "sts can give the sandbox real credentials, so only GetCallerIdentity is "
        "allowed unless it is listed in the secret's services");
  }
  if (service_ != "sts" && service_ != "iam" && IsMeantForAnotherService(request, body, is_s3()))
    return CannotSign("it is signed for ", service_, ", but has an action of another service");
  if (request.Get(kHashHeader).ends_with("-EVENTS"))
    return CannotSign("it does not know streams of signed events");
  if (!presigned_) time_ = CompactTime(now);
  if (time_.size() != CompactTime(now).size() || !IsMadeOf(time_, "0123456789TZ"))
    return CannotSign("its X-Amz-Date is not valid");
  return aws::ScopeOf(time_, region_, service_);
}

// S3 takes a path as it is. Other services first remove its empty and dot segments, and then encode
// what is already encoded.
std::string AwsRequest::CanonicalPath(std::string_view path) const {
  std::vector<std::string> segments;
  for (const std::string_view segment : Split(path.substr(1), '/')) {
    if (is_s3()) {
      segments.push_back(http::PercentEncode(http::PercentDecode(segment, false)));
    } else if (segment == "..") {
      if (!segments.empty()) segments.pop_back();
    } else if (!segment.empty() && segment != ".") {
      segments.push_back(http::PercentEncode(segment));
    }
  }
  if (!is_s3() && !segments.empty() && path.ends_with('/')) segments.emplace_back();
  return '/' + Join(segments, "/");
}

AwsRequest::Signed AwsRequest::Sign(const AwsKey& key, std::string_view body, Head* request) const {
  const aws::SigningKey signing{aws::ScopeOf(time_, region_, service_), key.signing_key};
  aws::CanonicalRequest canonical{.method = request->method,
                                  .path = CanonicalPath(request->path()),
                                  .payload_hash = std::string(request->Get(kHashHeader))};
  if (canonical.payload_hash.empty())
    canonical.payload_hash = presigned_ && is_s3() ? "UNSIGNED-PAYLOAD" : ToHex(Sha256(body));
  request->Remove("X-Amz-Security-Token");
  if (!presigned_) {
    request->Remove("Authorization");
    request->Set("X-Amz-Date", time_);
    if (!key.session_token.empty()) request->Set("X-Amz-Security-Token", key.session_token);
  }
  // A header that the guest signed may since have been removed, as Expect is.
  const std::vector<std::string_view> asked = Split(signed_headers_, ';');
  for (const auto& [header, value] : request->headers) {
    const std::string name = ToLower(header);
    if (std::ranges::count(asked, name) == 0 && (presigned_ || !name.starts_with("x-amz-")))
      continue;
    const auto [line, first] = canonical.headers.try_emplace(name);
    line->second += StrCat(first ? "" : ",", WithSingleSpaces(value));
  }
  canonical.headers["host"] = request->authority;

  http::Fields parameters = ParametersOf(*request);
  if (presigned_) {
    for (const char* name :
         {"X-Amz-Credential", "X-Amz-SignedHeaders", "X-Amz-Security-Token", "X-Amz-Signature"})
      http::EraseHeader(parameters, name);
    parameters.emplace_back("X-Amz-Credential", StrCat(key.key_id, '/', signing.scope));
    parameters.emplace_back("X-Amz-SignedHeaders", canonical.SignedHeaders());
    if (!key.session_token.empty())
      parameters.emplace_back("X-Amz-Security-Token", key.session_token);
  }
  canonical.query = CanonicalQuery(std::move(parameters));
  Signed made{canonical.Signature(signing, time_)};
  if (presigned_) {
    request->target =
        StrCat(request->path(), '?', canonical.query, "&X-Amz-Signature=", made.signature);
  } else {
    request->Set("Authorization", canonical.Authorization(key.key_id, signing, made.signature));
  }
  if (canonical.payload_hash.starts_with(kSignedChunks))
    made.chunks.emplace(signing, time_, made.signature);
  return made;
}

}  // namespace space::gateway
