// HTTP/1.x messages, and all that is done with them short of I/O.
//
//   q BYTES   a piece of the guest's requests
//   r BYTES   a piece of an upstream's responses
//   h         the responses answer HEAD
//   p DIGIT   the settings, from settings.h
//   s BYTES   a secret
//   e BYTES   a piece of what an upstream echoes
//   m XY      the same, of the secret: its spelling X, cut at Y into two pieces
#include <algorithm>

#include "fuzz/settings.h"
#include "fuzz/targets.h"
#include "gateway/common/refusal.h"
#include "gateway/http1_parser.h"
#include "gateway/screening.h"
#include "gateway/secrets/keyring.h"
#include "policy/paths.h"

namespace space::fuzz {
namespace {

using gateway::Head;
using gateway::Redactor;
using Pieces = std::vector<std::string>;

struct Message {
  Head head;
  std::string body;
  bool whole = false;
  http::Fields trailers;
};

// As far as the first error.
template <bool kIsRequest>
std::vector<Message> Parse(const Pieces& pieces, bool answers_head = false) {
  std::vector<Message> messages;
  std::optional<gateway::Http1Parser<kIsRequest>> parser(std::in_place, answers_head);
  std::string buffer;
  for (size_t next = 0;;) {
    // A block of its own, so that ASan sees a read past the end.
    const std::vector<char> exact(buffer.begin(), buffer.end());
    std::string_view rest(exact.data(), exact.size());
    bool wants_more = false;
    if (messages.empty() || messages.back().whole) {
      Result<std::optional<Head>> head = parser->ParseHead(rest);
      if (!head) return messages;
      wants_more = !*head;
      if (*head) messages.push_back({std::move(**head)});
    } else {
      const auto piece = parser->ParseBody(rest, next > pieces.size());
      if (!piece) return messages;
      wants_more = !*piece;
      if (*piece) messages.back().body += **piece;
      if (*piece && (*piece)->empty()) {
        messages.back().whole = true;
        messages.back().trailers = parser->TakeTrailers();
        parser.emplace(answers_head);
      }
    }
    buffer = rest;
    if (!wants_more) continue;
    if (next > pieces.size()) return messages;
    if (next < pieces.size()) buffer += pieces[next];
    ++next;
  }
}

// They are written out again as they are.
void CheckFields(const http::Fields& fields) {
  for (const auto& [name, value] : fields) {
    Require(!name.empty() && name.find_first_of("\r\n\0 \t:", 0, 6) == std::string::npos,
            "a header's name is a token");
    Require(value.find_first_of("\r\n\0", 0, 3) == std::string::npos, "a header is one line");
    for (const std::string_view framing : {"Host", "Content-Length", "Transfer-Encoding"})
      Require(!EqualsIgnoringCase(name, framing), "framing is taken out of the headers");
  }
}

template <bool kIsRequest>
std::vector<Message> ParseAndCheck(const Pieces& pieces, bool answers_head = false) {
  const std::vector<Message> messages = Parse<kIsRequest>(pieces, answers_head);
  const std::vector<Message> at_once = Parse<kIsRequest>({Join(pieces, "")}, answers_head);
  Require(messages.size() == at_once.size(), "pieces do not change where messages end");
  for (size_t i = 0; i < messages.size(); ++i) {
    const auto& [head, body, whole, trailers] = messages[i];
    Require(head.headers == at_once[i].head.headers && whole == at_once[i].whole &&
                (!whole || (body == at_once[i].body && trailers == at_once[i].trailers)),
            "pieces do not change a message");
    CheckFields(head.headers);
    CheckFields(trailers);
    Require(head.has_body || body.empty(), "only a message with a body has one");
    if (whole && head.has_body && head.length)
      Require(body.size() == *head.length, "a body has its declared length");
  }
  return messages;
}

void CheckPath(std::string_view path) {
  for (const std::string_view prefix : {"/admin", "/public/", "/A%2fb"}) {
    Require(!policy::IsSurelyUnder(path, prefix) || policy::IsPerhapsUnder(path, prefix),
            "what is surely under a prefix is perhaps under it");
  }
  if (policy::IsPathPrefix(path))
    Require(policy::IsSurelyUnder(path, path), "a prefix is under itself");
}

Result<> PassOn(Head& request, gateway::Site& site, gateway::Settings settings) {
  const std::string first_host = site.host;
  TRY(gateway::ScreenRequest(request, site, 443, settings.policy.ReadsRequests()));
  Require(first_host.empty() || site.host == first_host, "a connection keeps its site");
  Require(request.target.starts_with('/') || request.target == "*", "a target is a path");
  CheckPath(request.path());
  const policy::Verdict verdict = settings.policy.Route(
      {site.is_name ? site.host : "", std::nullopt, 443, policy::Traffic::kRequest, request.method,
       std::string(request.path())});
  if (!verdict.allow) return gateway::DeniedBy(verdict.rule);
  Require(site.host != kDeniedHost, "a denied name is never allowed");

  const policy::Scope scope = settings.placeholders.front().scope;
  Condition wants;
  gateway::Keyring keyring(&wants);
  keyring.Configure(settings);
  TRY_ASSIGN(const auto uses, keyring.FindUses(request, site.host, 443));
  Require(uses.empty() || site.host == kSecretHost, "a secret goes only to its host");
  const http::Fields before = request.headers;
  TRY(keyring.Inject(uses, site.host, 443, &request));
  CheckFields(request.headers);
  for (const auto& field : request.headers) {
    Require(std::ranges::count(before, field) > 0 || scope.HasHeader(field.first),
            "a secret goes only in its headers");
  }
  return Ok();
}

std::string Redact(const std::string& secret, const Pieces& pieces, Redactor::Framing framing) {
  const auto patterns = std::make_shared<gateway::Patterns>(gateway::EchoesOf(secret));
  Redactor redactor;
  redactor.Add(patterns);
  redactor.set_framing(framing);
  // Each piece in a message of its own would not be an echo, so all are in one.
  const size_t size = Join(pieces, "").size();
  const std::string length = {static_cast<char>(size >> 8), static_cast<char>(size)};
  const std::string header = framing == Redactor::Framing::kGrpc ? std::string(3, '\0') + length
                             : framing == Redactor::Framing::kWebSocket ? "\x82\x7e" + length
                                                                        : "";
  std::string out(redactor.Feed(header));
  for (const std::string& piece : pieces) out += redactor.Feed(piece);
  if (!header.empty()) Require(out.size() == header.size() + size, "a whole message is released");
  out += redactor.Finish();
  Require(out.size() == header.size() + size, "redaction keeps lengths");
  for (const std::string& pattern : *patterns)
    Require(out.find(pattern, header.size()) == std::string::npos, "no echo comes out");

  // Here the pieces hold their own frames, if any.
  Redactor unframed;
  unframed.Add(patterns);
  unframed.set_framing(framing);
  size_t released = 0;
  for (const std::string& piece : pieces) released += unframed.Feed(piece).size();
  Require(released + unframed.Finish().size() == size, "redaction keeps lengths");
  return out.substr(header.size());
}

}  // namespace

std::string Http1(const Script& script) {
  Pieces requests;
  Pieces responses;
  Pieces echoes;
  bool answers_head = false;
  std::string choice;
  std::string secret = kSecret;
  for (const auto& [op, bytes] : script) {
    if (op == 'q') requests.push_back(bytes);
    if (op == 'r') responses.push_back(bytes);
    if (op == 'h') answers_head = true;
    if (op == 'p') choice = bytes;
    // A secret with the mask in it can be spelt by masking.
    if (op == 's' && policy::CheckSecretValue(bytes) && bytes.size() < 100 &&
        bytes.find('*') == std::string::npos) {
      secret = bytes;
    }
    if (op == 'e') echoes.push_back(bytes.substr(0, 300));
    if (op == 'm' && bytes.size() >= 2) {
      const gateway::Patterns spellings = gateway::EchoesOf(secret);
      const std::string& echo = spellings[static_cast<uint8_t>(bytes[0]) % spellings.size()];
      const size_t cut = static_cast<uint8_t>(bytes[1]) % echo.size();
      echoes.insert(echoes.end(), {echo.substr(0, cut), echo.substr(cut)});
    }
  }

  std::string report;
  gateway::Site site;
  for (Message& message : ParseAndCheck<true>(requests)) {
    Head& head = message.head;
    const Result<> passed = PassOn(head, site, SettingsFor(choice));
    report += StrCat(head.method, ' ', site.host, head.target, " [", message.body, "] ",
                     passed ? "passed" : gateway::RuleOf(passed.error()), '\n');
    for (const auto& [name, value] : head.headers) report += StrCat(name, ": ", value, '\n');
  }
  for (Message& message : ParseAndCheck<false>(responses, answers_head)) {
    gateway::ScreenResponse(message.head);
    report += StrCat(message.head.status, " [", message.body, "]\n");
  }
  if (echoes.empty()) return report;
  using enum Redactor::Framing;
  for (const auto framing : {kNone, kGrpc, kWebSocket}) report += Redact(secret, echoes, framing);
  return report;
}

}  // namespace space::fuzz
