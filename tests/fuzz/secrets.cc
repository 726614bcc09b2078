// What is parsed for the sake of secrets: requests, signed chunks, compressed data and token
// replies.
//
//   t TARGET  h NAME:VALUE  b BYTES   the parts of a request
//   g         sends that request, and starts another
//   c BYTES   a piece of a body in signed chunks
//   z BYTES   a piece of a compressed reply, which each decoder gets
//   l BYTES   a guest's login, and also the token endpoint's reply to it
#include "egress/minting.h"
#include "fuzz/targets.h"
#include "gateway/secrets/decoder.h"
#include "gateway/secrets/unswapped.h"
#include "http/form.h"

namespace space::fuzz {
namespace {

using gateway::Head;

const std::string kKeyedHost = "api.site.test";
const std::string kRealValue = "Zq7/real+\"value";

gateway::Settings KeyedSettings() {
  const policy::Scope scope{{*policy::Destination::Parse(kKeyedHost)},
                            {"Authorization"},
                            {"key"},
                            {"/bot"},
                            {"a.b", "key"}};
  return {.placeholders = {{"T", "T", "1:PLACEHOLDER", scope}, {"AWS", "AWS", "KEYID", scope}},
          .secrets = {{"T", 1, scope, kRealValue},
                      {.name = "AWS", .scope = scope, .kind = policy::SecretKind::kAws}}};
}

// With its own secret taken out, wherever it is allowed, a request must hold no other copy.
void CheckPlaces(const Head& request, const std::string& body) {
  const auto hides = [](std::string_view text) {
    return text.find("Zq7") == std::string_view::npos;
  };
  const std::string_view path = request.path();
  Require(hides(path.starts_with("/botZq7") ? path.substr(7) : path),
          "a secret follows its prefix");
  const std::string query = request.target.substr(std::min(path.size() + 1, request.target.size()));
  const bool is_form = http::MediaType(request.Get("Content-Type")) == http::kFormType;
  for (const auto& [name, value] : http::ParseForm(StrCat(query, '&', is_form ? body : ""))) {
    Require(
        hides(name) && (hides(value) || (value == kRealValue && (name == "key" || name == "a.b"))),
        "a secret is the whole value of its parameter");
  }
  if (is_form || hides(body)) return;
  const Result<json::object> object = ParseJsonObject(body);
  Require(
      object && (StringAt(*object, "key") == kRealValue || StringAt(*object, "a.b") == kRealValue ||
                 StringAt(ObjectAt(*object, "a"), "b") == kRealValue),
      "a secret is the whole value of its member");
}

std::string SendWithSecrets(Head request, std::string body) {
  // The fuzzer learns the secret from comparisons, and may write it itself.
  const std::string sent = ToLower(request.target + body);
  const bool spells_it =
      sent.find('z') != std::string::npos || sent.find("%5a") != std::string::npos;
  request.has_body = !body.empty();
  Condition wants;
  gateway::Keyring keyring(&wants);
  gateway::Settings settings = KeyedSettings();
  keyring.Configure(settings);
  if (auto signature = keyring.FindSignature(request, kKeyedHost, 443)) {
    const Result<std::string> scope = signature->request.Prepare(request, body, {}, FromMicros(0));
    if (!scope) return scope.error().message;
    signature->request.Sign({"REALID", "key", "session"}, body, &request);
    Require(request.target.find_first_of(" \r\n") == std::string::npos, "a target is one word");
    return StrCat(request.target, ' ', request.Get("Authorization"));
  }
  const auto uses = keyring.FindUses(request, kKeyedHost, 443, body);
  if (!uses) return uses.error().message;
  const gateway::Unswapped unswapped(keyring, kKeyedHost, 443, true, *uses);
  const std::string note = unswapped.InHead(request) + unswapped.InBody(body);
  if (!keyring.Inject(*uses, kKeyedHost, 443, &request, &body)) return "refused";
  if (!spells_it) CheckPlaces(request, body);
  return StrCat(request.target, ' ', body, ' ', note);
}

std::string SignPieces(const std::vector<std::string>& pieces) {
  gateway::ChunkSigner signer({"scope", "key"}, "time", "seed");
  std::string out;
  for (const std::string& piece : pieces) {
    const Result<std::string> chunks = signer.Feed(piece);
    if (!chunks) return "bad chunks";
    out += *chunks;
  }
  const Result<std::string> rest = signer.Finish();
  if (!rest) return "bad chunks";
  Require(out.size() + rest->size() == Join(pieces, "").size(), "signing keeps the length");
  return out + *rest;
}

std::string DecodePieces(gateway::Coding coding, const std::vector<std::string>& pieces) {
  const auto decoder = gateway::Decoder::For(coding);
  std::string out;
  for (const std::string& piece : pieces) {
    decoder->Feed(piece);
    for (Result<std::string_view> next; !(next = decoder->Next()) || !next->empty();) {
      if (!next || out.size() > kMiB) return "";
      out += *next;
    }
  }
  return decoder->ended() ? StrCat("decoded ", out) : "";
}

std::string LogInWith(const std::string& text) {
  const std::string type(text.starts_with('{') ? http::kJsonType : http::kFormType);
  const egress::OauthCredential oauth{.takes_login = true};
  const egress::HttpReply reply{200, {{"Content-Type", type}}, text};
  egress::Tokens tokens;
  std::ignore = egress::LoginCall(oauth, {.content_type = type, .body = text}, &tokens);
  std::ignore = egress::ReadRenewal(egress::AwsCredential(), reply, "", Now(), &tokens);
  if (egress::ReadRenewal(oauth, reply, "\x01", Now(), &tokens))
    Require(StringAt(tokens.reply, "access_token").ends_with('\x01'), "a token is withheld");
  return egress::RedactLogin(reply, "PLACEHOLDER").body;
}

}  // namespace

std::string Secrets(const Script& script) {
  const Head fresh{.method = "POST", .target = "/", .authority = kKeyedHost};
  Head request = fresh;
  std::string body;
  std::vector<std::string> chunks;
  std::vector<std::string> compressed;
  std::string report;
  for (const auto& [op, bytes] : script) {
    // As the parsers and the screening leave them.
    const bool is_line = policy::CheckHeaderText(bytes).has_value();
    if (op == 't' && is_line && bytes.starts_with('/') &&
        bytes.find_first_of(" \t#") == std::string::npos)
      request.target = bytes;
    if (const size_t colon = bytes.find(':'); op == 'h' && is_line && colon != std::string::npos)
      request.headers.emplace_back(bytes.substr(0, colon), bytes.substr(colon + 1));
    if (op == 'b') body += bytes;
    if (op == 'g')
      report += SendWithSecrets(std::exchange(request, fresh), std::exchange(body, {})) + '\n';
    if (op == 'c') chunks.push_back(bytes);
    if (op == 'z') compressed.push_back(bytes);
    if (op == 'l') report += LogInWith(bytes) + '\n';
  }
  if (!chunks.empty()) report += SignPieces(chunks);
  using enum gateway::Coding;
  for (const auto coding : {kGzip, kDeflate, kBrotli, kZstd}) {
    if (!compressed.empty()) report += DecodePieces(coding, compressed);
  }
  return report;
}

}  // namespace space::fuzz
