#include "egress/minting.h"

#include "egress/jwt.h"
#include "http/form.h"
#include "snapshot/s3_signature.h"
#include "snapshot/s3_text.h"

namespace space::egress {
namespace {

// For a token that can be renewed, and whose endpoint does not say how long it lasts.
constexpr std::chrono::seconds kUsualTokenLifetime = 1h;
constexpr size_t kMaxTokenBytes = 16 * kKiB;
constexpr size_t kMaxTokenReplyBytes = 48 * kKiB;

int64_t SecondsOf(Timestamp time) { return ToMicros(time) / 1'000'000; }

http::Fields ToFormFields(const json::object& object) {
  http::Fields fields;
  for (const auto& [name, value] : object)
    fields.emplace_back(name, value.is_string() ? std::string(value.get_string()) : ToJson(value));
  return fields;
}

TokenCall PostOf(policy::ServiceUrl url, const json::object& fields, bool as_json) {
  return {std::move(url),
          {{"Content-Type", std::string(as_json ? http::kJsonType : http::kFormType)}},
          as_json ? ToJson(fields) : http::FormatForm(ToFormFields(fields))};
}

// The secret's own client comes first. `client` has that of a login, and how it spoke.
TokenCall OauthCall(const OauthCredential& oauth, const json::object& client, json::object fields) {
  std::string authorization = StringAt(client, "authorization");
  for (const char* name : {"client_id", "client_secret"}) {
    if (client.contains(name)) fields[name] = client.at(name);
  }
  if (!oauth.client_id.empty()) fields["client_id"] = oauth.client_id;
  if (!oauth.client_secret.empty()) {
    fields["client_secret"] = oauth.client_secret;
    authorization.clear();
  }
  if (oauth.basic_auth && !oauth.client_id.empty()) {
    // RFC 6749, 2.3.1.
    authorization = http::EncodeBasic(StrCat(http::PercentEncode(oauth.client_id), ':',
                                             http::PercentEncode(oauth.client_secret)));
    fields.erase("client_id");
    fields.erase("client_secret");
  }
  TokenCall call = PostOf(oauth.token_url, fields, oauth.json_body || BoolAt(client, "json"));
  if (!authorization.empty()) call.headers.emplace_back("Authorization", authorization);
  if (const std::string agent = StringAt(client, "user_agent"); !agent.empty())
    call.headers.emplace_back("User-Agent", agent);
  return call;
}

Result<TokenCall> CallFor(const OauthCredential& oauth, const Tokens& current, Timestamp /*now*/) {
  const std::string& refresh =
      current.refresh_token.empty() ? oauth.refresh_token : current.refresh_token;
  if (oauth.takes_login && refresh.empty()) {
    return MakeError(ErrorKind::kConflict,
                     current.access_token.empty()
                         ? "no tool has logged in with it yet"
                         : "its login has expired; set the secret again, and log in again");
  }
  const bool refreshes = oauth.takes_login || !oauth.refresh_token.empty();
  json::object fields = {{"grant_type", refreshes ? "refresh_token" : "client_credentials"}};
  if (refreshes) fields["refresh_token"] = refresh;
  if (!oauth.scope.empty()) fields["scope"] = oauth.scope;
  if (!oauth.audience.empty()) fields["audience"] = oauth.audience;
  return OauthCall(oauth, current.client, std::move(fields));
}

// RFC 7523.
Result<TokenCall> CallFor(const GoogleCredential& account, const Tokens& /*current*/,
                          Timestamp now) {
  const policy::ServiceUrl& url = account.token_url;
  json::object claims = {{"iss", account.client_email},
                         {"scope", account.scope},
                         {"aud", StrCat("https://", url.authority(), url.target)},
                         {"iat", SecondsOf(now)},
                         {"exp", SecondsOf(now + 1h)}};
  if (!account.subject.empty()) claims["sub"] = account.subject;
  TRY_ASSIGN(const std::string assertion,
             SignJwt(claims, account.private_key, account.private_key_id));
  return PostOf(
      url,
      {{"grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"}, {"assertion", assertion}},
      false);
}

// GitHub refuses a JWT from the future, or one that lasts over ten minutes. This allows for a
// minute's difference between the clocks.
Result<TokenCall> CallFor(const GithubCredential& app, const Tokens& /*current*/, Timestamp now) {
  json::object claims = {
      {"iss", app.app_id}, {"iat", SecondsOf(now - 1min)}, {"exp", SecondsOf(now + 9min)}};
  if (const auto number = ParseInt<int64_t>(app.app_id)) claims["iss"] = *number;
  TRY_ASSIGN(const std::string jwt, SignJwt(claims, app.private_key, ""));
  TokenCall call = PostOf(app.token_url, app.limits, true);
  call.headers.emplace_back("Authorization", "Bearer " + jwt);
  return call;
}

Result<TokenCall> CallFor(const AwsCredential& aws, const Tokens& /*current*/, Timestamp now) {
  json::object fields = {{"Action", "AssumeRole"},
                         {"Version", "2011-06-15"},
                         {"RoleArn", aws.role_arn},
                         {"RoleSessionName", "space"}};
  if (!aws.external_id.empty()) fields["ExternalId"] = aws.external_id;
  TokenCall call = PostOf(aws.sts_url, fields, false);
  const std::string url = StrCat("https://", aws.sts_url.authority(), aws.sts_url.target);
  const snapshot::S3Headers headers = snapshot::SignHeaders(
      {"POST",
       url,
       {{"accept", "text/xml"}, {"content-type", std::string(http::kFormType)}},
       call.body},
      aws.key, aws.sts_region, now, "sts");
  call.headers.assign(headers.begin(), headers.end());
  return call;
}

bool IsErrorCode(std::string_view text) {
  const auto plain = [](unsigned char c) { return std::isalpha(c) != 0 || c == '_'; };
  return !text.empty() && text.size() <= 40 && std::ranges::all_of(text, plain);
}

// Only a short code is repeated. A description might quote what was sent.
Error Refusal(int status, std::string_view code) {
  return MakeError(ErrorKind::kUnavailable, "its token endpoint answered ", status,
                   IsErrorCode(code) ? StrCat(" (", code, ')') : " with no token",
                   code == "invalid_grant" ? "; set the secret again" : "");
}

bool IsToken(std::string_view text) {
  return text.size() >= 8 && text.size() <= kMaxTokenBytes && policy::CheckHeaderText(text);
}

std::optional<Timestamp> TimeIn(std::string_view text) {
  const Result<Timestamp> time = ParseTimestamp(text);
  return time ? std::optional(*time) : std::nullopt;
}

Result<> ReadRole(const HttpReply& reply, Timestamp now, Tokens* tokens) {
  const auto text = [&](std::string_view name) { return snapshot::XmlText(reply.body, name); };
  Tokens role{text("SecretAccessKey"), text("AccessKeyId"), text("SessionToken"), now,
              TimeIn(text("Expiration")).value_or(now + 15min)};
  if (reply.status != 200 || !IsToken(role.access_token) || !IsToken(role.key_id) ||
      !IsToken(role.session_token))
    return Refusal(reply.status, text("Code"));
  *tokens = std::move(role);
  return Ok();
}

Result<json::object> FieldsOf(const HttpReply& reply) {
  if (reply.body.size() > kMaxTokenReplyBytes) return MakeError(ErrorKind::kTooLarge, "too large");
  return ParseFields(http::FindHeader(reply.headers, "Content-Type").value_or(""), reply.body);
}

bool NamesAToken(std::string_view key) {
  const std::string name = ToLower(key);
  return name.ends_with("token") || name.ends_with("key") || name.ends_with("password") ||
         name.ends_with("secret");
}

// Replaces, at any depth, each text that is named like a token or that holds one of `known`.
void Withhold(json::value& value, bool is_token, const std::vector<std::string>& known,
              std::string_view placeholder) {
  if (json::object* object = value.if_object()) {
    for (auto& member : *object)
      Withhold(member.value(), NamesAToken(member.key()), known, placeholder);
  } else if (json::array* array = value.if_array()) {
    for (json::value& item : *array) Withhold(item, is_token, known, placeholder);
  } else if (value.is_string()) {
    const std::string text(value.get_string());
    const auto is_in_it = [&](const std::string& token) {
      return text.find(token) != std::string::npos;
    };
    // Tools read their account and the expiry from a JWT's claims.
    const std::string_view claims = WithoutSignature(text);
    // Its signature must still be valid base64.
    const std::string padding(claims.empty() ? 0 : -placeholder.size() % 4, 'A');
    if (is_token || !claims.empty() || std::ranges::any_of(known, is_in_it))
      value = StrCat(claims, padding, placeholder);
  }
}

json::object WithPlaceholders(const json::object& fields, std::string_view placeholder) {
  std::vector<std::string> known;
  for (const char* name : {"access_token", "refresh_token"}) {
    if (std::string token = StringAt(fields, name); IsToken(token))
      known.push_back(std::move(token));
  }
  json::value value = fields;
  Withhold(value, false, known, placeholder);
  return std::move(value.get_object());
}

}  // namespace

json::object Tokens::ToStored() const {
  return {{"access_token", access_token},
          {"key_id", key_id},
          {"session_token", session_token},
          {"issued_at", ToMicros(issued_at)},
          {"expires_at", ToMicros(expires_at.value_or(Timestamp()))},
          {"refresh_token", refresh_token},
          {"client", client},
          {"reply", reply}};
}

Tokens Tokens::FromStored(const json::object& stored) {
  const int64_t expiry = IntAt(stored, "expires_at");
  return {StringAt(stored, "access_token"),
          StringAt(stored, "key_id"),
          StringAt(stored, "session_token"),
          FromMicros(IntAt(stored, "issued_at")),
          expiry == 0 ? std::nullopt : std::optional(FromMicros(expiry)),
          StringAt(stored, "refresh_token"),
          ObjectAt(stored, "client"),
          ObjectAt(stored, "reply")};
}

Result<TokenCall> RenewalCall(const Credential& credential, const Tokens& current, Timestamp now) {
  return std::visit([&](const auto& each) { return CallFor(each, current, now); }, credential);
}

Result<> ReadRenewal(const Credential& credential, const HttpReply& reply,
                     std::string_view login_placeholder, Timestamp now, Tokens* tokens) {
  if (std::holds_alternative<AwsCredential>(credential)) return ReadRole(reply, now, tokens);
  const json::object fields = FieldsOf(reply).value_or(json::object());
  if (reply.status / 100 != 2) return Refusal(reply.status, StringAt(fields, "error"));
  if (std::string next = StringAt(fields, "refresh_token"); !next.empty())
    tokens->refresh_token = std::move(next);
  const bool is_github = std::holds_alternative<GithubCredential>(credential);
  std::string token = StringAt(fields, is_github ? "token" : "access_token");
  if (!IsToken(token)) return Refusal(reply.status, StringAt(fields, "error"));

  // A form has its numbers as text, and so does the JSON of some servers.
  const int64_t seconds =
      ParseInt<int64_t>(StringAt(fields, "expires_in")).value_or(IntAt(fields, "expires_in"));
  tokens->access_token = std::move(token);
  tokens->issued_at = now;
  tokens->expires_at = TimeIn(StringAt(fields, "expires_at"));
  if (seconds > 0)
    tokens->expires_at = now + std::chrono::seconds(std::min<int64_t>(seconds, INT32_MAX));
  if (!tokens->expires_at && (login_placeholder.empty() || !tokens->refresh_token.empty()))
    tokens->expires_at = now + kUsualTokenLifetime;
  if (!login_placeholder.empty()) {
    for (const auto& [name, value] : WithPlaceholders(fields, login_placeholder))
      tokens->reply[name] = value;
  }
  return Ok();
}

Result<json::object> ParseFields(std::string_view content_type, std::string_view body) {
  if (http::MediaType(content_type) != http::kFormType) return ParseJsonObject(body);
  json::object fields;
  for (const auto& [name, value] : http::ParseForm(body)) fields[name] = value;
  return fields;
}

Result<TokenCall> LoginCall(const OauthCredential& oauth, const gateway::TokenRequest& request,
                            Tokens* tokens) {
  TRY_ASSIGN(json::object fields, ParseFields(request.content_type, request.body));
  json::object& client = tokens->client;
  client = {{"json", http::MediaType(request.content_type) != http::kFormType},
            {"authorization", request.authorization},
            {"user_agent", request.user_agent}};
  for (const char* name : {"client_id", "client_secret"}) {
    if (fields.contains(name)) client[name] = StringAt(fields, name);
  }
  TokenCall call = OauthCall(oauth, client, std::move(fields));
  // GitHub answers with a form unless it is asked for JSON, and some tools expect that.
  call.headers.emplace_back("Accept", request.accept.empty() ? "*/*" : request.accept);
  return call;
}

gateway::TokenReply RedactLogin(const HttpReply& reply, std::string_view placeholder,
                                bool only_code) {
  const Result<json::object> fields = FieldsOf(reply);
  json::object shown = WithPlaceholders(fields.value_or(json::object()), placeholder);
  if (only_code) {
    const std::string code = StringAt(shown, "error");
    const int64_t interval = IntAt(shown, "interval");
    shown = {{"error", IsErrorCode(code) ? code : "invalid_request"}};
    if (interval > 0) shown["interval"] = interval;
  }
  const bool as_json =
      http::MediaType(http::FindHeader(reply.headers, "Content-Type").value_or("")) !=
      http::kFormType;
  TokenCall written = PostOf({}, shown, as_json);
  const bool has_body =
      reply.status >= 200 && reply.status < 600 && reply.status != 204 && reply.status != 304;
  if (!fields || !has_body || written.body.size() > kMaxTokenReplyBytes)
    return {.body = StrCat("its token endpoint answered ", reply.status,
                           " with no short form or JSON object")};
  return {.status = static_cast<uint16_t>(reply.status),
          .content_type = written.headers.front().second,
          .body = std::move(written.body)};
}

gateway::TokenReply AnswerRefresh(const Tokens& tokens, const gateway::TokenRequest& request) {
  json::object fields = tokens.reply;
  fields.insert({{"access_token", request.placeholder}, {"token_type", "Bearer"}});
  // A placeholder never expires, whatever the token behind it does.
  fields["expires_in"] = kUsualTokenLifetime.count();
  fields.erase("expires_at");
  return {.status = 200, .content_type = std::string(http::kJsonType), .body = ToJson(fields)};
}

}  // namespace space::egress
