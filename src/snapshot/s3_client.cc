#include "snapshot/s3_client.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <thread>

#include "base/files.h"
#include "base/jitter.h"
#include "base/json.h"
#include "base/lazy_library.h"
#include "snapshot/s3_store.h"

namespace space::snapshot {
namespace {

constexpr const char* kLibcurl = "libcurl.so.4";
SPACE_LAZY_FUNCTION(kLibcurl, curl_easy_cleanup);
SPACE_LAZY_FUNCTION(kLibcurl, curl_easy_getinfo);
SPACE_LAZY_FUNCTION(kLibcurl, curl_easy_init);
SPACE_LAZY_FUNCTION(kLibcurl, curl_easy_perform);
SPACE_LAZY_FUNCTION(kLibcurl, curl_easy_reset);
SPACE_LAZY_FUNCTION(kLibcurl, curl_easy_setopt);
SPACE_LAZY_FUNCTION(kLibcurl, curl_easy_strerror);
SPACE_LAZY_FUNCTION(kLibcurl, curl_global_init);
SPACE_LAZY_FUNCTION(kLibcurl, curl_slist_append);
SPACE_LAZY_FUNCTION(kLibcurl, curl_slist_free_all);

constexpr size_t kMostIdle = 16;
constexpr size_t kLongestError = 64 * kKiB;
constexpr Duration kLongestConnect = 3s;
constexpr Duration kLongestTransfer = 10min;

struct Sink {
  size_t limit = 0;
  S3Reply reply;
};

size_t TakeBody(char* data, size_t /*one*/, size_t size, void* context) {
  auto* sink = static_cast<Sink*>(context);
  if (size > sink->limit - sink->reply.body.size()) return 0;
  sink->reply.body.append(data, size);
  return size;
}

size_t TakeHeader(char* data, size_t /*one*/, size_t size, void* context) {
  constexpr std::string_view kEtag = "etag:";
  const std::string_view line(data, size);
  if (EqualsIgnoringCase(line.substr(0, kEtag.size()), kEtag))
    static_cast<Sink*>(context)->reply.etag = Trim(line.substr(kEtag.size()));
  return size;
}

S3Headers HeadersOf(const S3Request& request) {
  S3Headers headers;
  if (!request.range.empty()) headers["range"] = "bytes=" + request.range;
  if (request.method == "PUT") headers["content-type"] = "application/octet-stream";
  if (request.method == "POST") headers["content-type"] = "application/xml";
  return headers;
}

// Read each time, since it is replaced while we run.
Result<std::string> ReadToken(const std::string& file) {
  TRY_ASSIGN(const std::string text, ReadFile(file, 64 * kKiB));
  return std::string(Trim(text));
}

Error TransferError(CURLcode code, std::string_view detail) {
  const bool lasts = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE ||
                     code == CURLE_URL_MALFORMAT || code == CURLE_WRITE_ERROR;
  return MakeError(lasts ? ErrorKind::kInternal : ErrorKind::kUnavailable,
                   code == CURLE_WRITE_ERROR ? "the reply is too long"
                   : detail.empty()          ? curl_easy_strerror(code)
                                             : detail);
}

// S3 refusing this server must not look like a refusal of the API's caller, so it is kInternal.
// Only the error's code is shown, because the rest of the reply may quote the request's token.
Error StatusError(int64_t status, std::string_view body) {
  const std::string code = XmlText(body, "Code");
  ErrorKind kind = ErrorKind::kInternal;
  if (status == 404 && code != "NoSuchBucket") kind = ErrorKind::kNotFound;
  if (status == 416) kind = ErrorKind::kOutOfRange;
  if ((status >= 500 && status != 501) || status == 408 || status == 429 || status == 200 ||
      code == "RequestTimeout" || code == "OperationAborted" || code == "IDPCommunicationError")
    kind = ErrorKind::kUnavailable;
  return MakeError(kind, "status ", status, code.empty() ? "" : " ", Printable(code.substr(0, 64)),
                   status == 301 || status == 403 ? "; check the AWS_* variables" : "");
}

}  // namespace

Result<> LoadS3Library() {
  static const Result<> kLoaded = []() -> Result<> {
    TRY(LoadLibrary(kLibcurl));
    if (curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK) return Ok();
    return MakeError(ErrorKind::kInternal, "libcurl could not start");
  }();
  return kLoaded;
}

Result<S3Reply> S3Client::Send(const S3Request& request) {
  TRY(LoadS3Library());
  constexpr Duration kFirstPause = 50ms;
  const std::string url = StrCat(settings_.url, request.key, request.query.empty() ? "" : "?",
                                 QueryText(request.query));
  const Deadline deadline = After(settings_.timeout);
  for (Duration pause = kFirstPause;; pause = std::min<Duration>(2 * pause, 2s)) {
    const Result<S3Credentials> credentials = Credentials();
    const S3Message message{request.method, url, HeadersOf(request), request.body};
    Result<S3Reply> reply =
        credentials
            ? Transfer(url, request, SignHeaders(message, *credentials, settings_.region, Now()))
            : credentials.error();
    if (reply) return reply;
    if (reply.error().kind != ErrorKind::kUnavailable ||
        (pause > kFirstPause && After(pause) > deadline))
      return reply.error().In(StrCat("the bucket: ", request.method, " /", request.key));
    std::this_thread::sleep_for(Jittered(pause));
  }
}

Result<S3Credentials> S3Client::Credentials() {
  if (!settings_.credentials.key_id.empty()) return settings_.credentials;
  const std::lock_guard lock(role_mutex_);
  if (Now() < renew_role_at_) return role_;
  const bool has_identity = !settings_.identity.role.empty();
  const Result<> renewed = [&]() -> Result<> {
    TRY_ASSIGN(Role role, has_identity ? TakeWebIdentity() : AskContainerAgent());
    if (role.credentials.key_id.empty() || role.credentials.secret.empty())
      return MakeError(ErrorKind::kInternal, "the reply has no key");
    TRY_ASSIGN(role_expires_at_, ParseTimestamp(role.expiration));
    role_ = std::move(role.credentials);
    renew_role_at_ = Now() + (role_expires_at_ - Now()) / 2;
    return Ok();
  }();
  if (renewed) return role_;
  if (Now() + 1min < role_expires_at_) {
    renew_role_at_ = Now() + 30s;
    return role_;
  }
  const Error error = renewed.error().In(has_identity ? "taking the role AWS_ROLE_ARN"
                                                      : "asking for the container's credentials");
  return error.kind == ErrorKind::kUnavailable ? error : error.As(ErrorKind::kInternal);
}

Result<S3Client::Role> S3Client::TakeWebIdentity() {
  const WebIdentity& identity = settings_.identity;
  TRY_ASSIGN(const std::string token, ReadToken(identity.token_file));
  const std::string form = QueryText({{"Action", "AssumeRoleWithWebIdentity"},
                                      {"Version", "2011-06-15"},
                                      {"RoleArn", identity.role},
                                      {"RoleSessionName", identity.session_name},
                                      {"WebIdentityToken", token}});
  TRY_ASSIGN(const S3Reply reply, Transfer(identity.url, {.method = "POST", .body = form}, {}));
  const auto field = [&reply](std::string_view name) {
    return std::string(Trim(XmlText(reply.body, name)));
  };
  return Role{{field("AccessKeyId"), field("SecretAccessKey"), field("SessionToken")},
              field("Expiration")};
}

Result<S3Client::Role> S3Client::AskContainerAgent() {
  const ContainerAgent& agent = settings_.agent;
  std::string token = agent.token;
  if (!agent.token_file.empty()) {
    TRY_ASSIGN(token, ReadToken(agent.token_file));
  }
  S3Headers headers;
  if (!token.empty()) headers["authorization"] = std::move(token);
  TRY_ASSIGN(const S3Reply reply, Transfer(agent.url, {.method = "GET"}, headers));
  const json::object lent = ParseJsonObject(reply.body).value_or(json::object());
  return Role{
      {StringAt(lent, "AccessKeyId"), StringAt(lent, "SecretAccessKey"), StringAt(lent, "Token")},
      StringAt(lent, "Expiration")};
}

S3Client::Handle S3Client::TakeHandle() {
  const std::lock_guard lock(idle_mutex_);
  if (idle_.empty()) return {curl_easy_init(), curl_easy_cleanup};
  Handle handle = std::move(idle_.back());
  idle_.pop_back();
  return handle;
}

Result<S3Reply> S3Client::Transfer(const std::string& url, const S3Request& request,
                                   const S3Headers& headers) {
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> lines(nullptr, curl_slist_free_all);
  for (const auto& [name, value] : headers) {
    if (value.find_first_of("\r\n") != std::string::npos)
      return MakeError(ErrorKind::kInternal, "the credentials hold a line break");
    lines.reset(curl_slist_append(lines.release(), StrCat(name, ": ", value).c_str()));
  }
  Sink sink{std::max(request.reply_limit, kLongestError)};
  std::array<char, CURL_ERROR_SIZE> detail{};
  Handle handle = TakeHandle();
  if (!handle) return MakeError(ErrorKind::kInternal, "libcurl could not start");

  // libcurl takes each number as a long, and copies each string.
  const auto set = [&handle](CURLoption option, auto value) {
    curl_easy_setopt(handle.get(), option, value);
  };
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_HTTP_VERSION, int64_t{CURL_HTTP_VERSION_1_1});
  set(CURLOPT_CONNECTTIMEOUT_MS, std::min(kLongestConnect, settings_.timeout).count());
  set(CURLOPT_TIMEOUT_MS, kLongestTransfer.count());
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, std::chrono::ceil<std::chrono::seconds>(settings_.timeout).count());
  set(CURLOPT_EXPECT_100_TIMEOUT_MS, 0L);
  set(CURLOPT_BUFFERSIZE, 256L * 1024);
  set(CURLOPT_FILETIME, 1L);
  set(CURLOPT_ERRORBUFFER, detail.data());
  set(CURLOPT_HTTPHEADER, lines.get());
  set(CURLOPT_WRITEFUNCTION, &TakeBody);
  set(CURLOPT_WRITEDATA, &sink);
  set(CURLOPT_HEADERFUNCTION, &TakeHeader);
  set(CURLOPT_HEADERDATA, &sink);
  if (!settings_.ca_file.empty()) set(CURLOPT_CAINFO, settings_.ca_file.c_str());
  // The agent is on this host, where a proxy could not reach it, and would read its token.
  if (url == settings_.agent.url && url.starts_with("http://")) set(CURLOPT_PROXY, "");
  if (request.method == "HEAD") set(CURLOPT_NOBODY, 1L);
  if (request.method == "PUT" || request.method == "DELETE")
    set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
  if (request.method == "PUT" || request.method == "POST") {
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
    set(CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.data());
  }

  const CURLcode code = curl_easy_perform(handle.get());
  if (code != CURLE_OK) return TransferError(code, detail.data());
  int64_t status = 0;
  curl_off_t length = -1;
  curl_off_t modified = 0;
  curl_easy_getinfo(handle.get(), CURLINFO_RESPONSE_CODE, &status);
  curl_easy_getinfo(handle.get(), CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
  curl_easy_getinfo(handle.get(), CURLINFO_FILETIME_T, &modified);
  // A reset keeps the handle's connection open.
  curl_easy_reset(handle.get());
  if (const std::lock_guard lock(idle_mutex_); idle_.size() < kMostIdle)
    idle_.push_back(std::move(handle));

  // Finishing an upload can fail after its status has been sent.
  const bool failed_late =
      request.method == "POST" && sink.reply.body.find("<Error>") != std::string::npos;
  if (status / 100 != 2 || failed_late) return StatusError(status, sink.reply.body);
  if (length >= 0) sink.reply.length = length;
  sink.reply.modified = Timestamp(std::chrono::seconds(modified));
  return std::move(sink.reply);
}

}  // namespace space::snapshot
