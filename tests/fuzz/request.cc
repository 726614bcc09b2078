// A request to the server, as each dialect and a replica would read it, short of acting on it.
//
//   m BYTES   its method
//   t BYTES   its target
//   h BYTES   a header, as NAME:VALUE
//   b BYTES   a piece of its body
#include <algorithm>

#include "api/e2b/build_steps.h"
#include "api/e2b/envd/file_messages.h"
#include "api/e2b/envd/process_messages.h"
#include "api/e2b/network.h"
#include "api/e2b/requests.h"
#include "api/e2b/signed_url.h"
#include "api/mcp/protocol.h"
#include "api/native/requests.h"
#include "api/relay/placement_request.h"
#include "api/relay/subject.h"
#include "api/router/classifier.h"
#include "fuzz/targets.h"
#include "http/multipart.h"

namespace space::fuzz {
namespace {

namespace e2b = api::e2b;
namespace envd = api::e2b::envd;
using BodyPieces = std::vector<std::string>;

template <typename T>
std::string Verdict(std::string_view reader, const Result<T>& result) {
  return StrCat(reader, ": ", result ? "ok" : result.error().message, '\n');
}

std::string ReadRequestHead(const http::Head& head) {
  const api::Match match =
      api::ClassifyRequest(head, {api::preview::Hosts("localhost", 80), "localhost"});
  const api::relay::Subject subject = api::relay::SubjectOf(head, match);
  Require(Printable(subject.id) == subject.id, "a subject is harmless in a log");
  std::string report = StrCat("subject: ", subject.id, "\nport: ", match.guest_port, '\n',
                              Verdict("options", envd::ReadCallOptions(head.headers)),
                              Verdict("metadata", envd::ReadMetadata(head.headers)));
  const Result<http::Target> target = http::Target::Parse(head.target);
  if (!target) return report;
  const Result<e2b::SignedUrl> url = e2b::SignedUrl::Of(head);
  const Result<envd::FileQuery> file = envd::ReadFileQuery(target->query);
  if (url && file)
    Require(url->path == file->path && url->user == file->user, "what is signed is acted on");
  return report + Verdict("signed", url) + Verdict("filter", e2b::ParseFilter(target->query));
}

// Each of these two goes as far as the first error.
std::string ReadFrames(const BodyPieces& pieces) {
  envd::FrameDecoder decoder;
  std::string report;
  for (const std::string& piece : pieces) {
    decoder.Feed(piece);
    Result<std::optional<json::object>> message = decoder.Next();
    for (; message && *message; message = decoder.Next())
      report += Verdict("start", envd::ParseStart(**message, {}));
    if (!message) return report + Verdict("frame", message);
  }
  return report;
}

std::string ReadParts(std::string_view type, const BodyPieces& pieces) {
  using enum http::MultipartParser::Event::Kind;
  Result<http::MultipartParser> parser = http::MultipartParser::For(type);
  std::string report;
  std::string part;
  for (auto piece = pieces.begin(); parser;) {
    const Result<http::MultipartParser::Event> event = parser->Next();
    if (!event || event->kind == kDone || (event->kind == kNeedsInput && piece == pieces.end()))
      break;
    if (event->kind == kNeedsInput) parser->Feed(*piece++);
    if (event->kind == kPartBegins) part = StrCat("part ", event->filename, ": ");
    if (event->kind == kData) part += event->data;
    if (event->kind == kPartEnds) report += part + '\n';
  }
  return report;
}

void CheckStorable(const Result<sandbox::Creation>& creation) {
  if (!creation) return;
  const std::string text = ToJson(policy::DocumentToJson(creation->spec.network.policy));
  const Result<json::object> stored = ParseJsonObject(text);
  Require(stored.has_value(), "a policy is stored as JSON");
  const ObjectReader fields(*stored);
  const policy::Document document = policy::ReadDocument(fields);
  Require(fields.Finish() && ToJson(policy::DocumentToJson(document)) == text,
          "a policy that was accepted is read back as it was");
  std::ignore = e2b::DescribeNetwork(document, creation->spec.ingress);
}

std::string ReadJsonBody(const json::object& body) {
  runtime::BuiltinTemplates templates;
  templates.Add({.name = "base", .image = std::make_shared<runtime::GuestImage>()});
  const Result<sandbox::Creation> theirs = e2b::ParseCreate(body, templates);
  const Result<sandbox::Creation> ours = api::native::ParseCreate(body, {});
  CheckStorable(theirs);
  CheckStorable(ours);
  for (const auto dialect : {api::Dialect::kNative, api::Dialect::kE2b})
    std::ignore = api::relay::PlacementRequestOf(dialect, body);

  const Result<image::BuildSpec> build = e2b::ParseBuild(body, "nonce");
  if (build) {
    Require(std::ranges::count(build->dockerfile_text, '\n') == std::ssize(build->labels) &&
                build->dockerfile_text.find("\\\n") == std::string::npos,
            "no argument adds or joins an instruction");
  }
  return StrCat(Verdict("e2b create", theirs), Verdict("create", ours), Verdict("build", build),
                Verdict("settings", api::native::ParseTemplateSettings(body)),
                Verdict("command", api::native::ParseCommand(body, false)));
}

std::string ReadMcp(const http::Fields& headers, std::string_view body) {
  namespace mcp = api::mcp;
  const api::relay::ToolCall call = api::relay::ToolCallOf(headers, body);
  const mcp::Message message = mcp::Message::Parse(body);
  const std::optional<mcp::Fault> fault =
      message.fault ? message.fault : mcp::CheckRequest(message, headers);
  if (!fault && message.is_tool_call()) return StrCat("tool call for: ", call.subject.id, '\n');
  return StrCat("mcp: ", ToJson((fault ? mcp::Reject(message, *fault) : mcp::Answer(message)).body),
                '\n');
}

}  // namespace

std::string Request(const Script& script) {
  http::Head head{.method = "POST", .target = "/"};
  BodyPieces pieces;
  for (const auto& [op, bytes] : script) {
    if (op == 'm') head.method = bytes;
    if (op == 't') head.target = bytes;
    if (const size_t colon = bytes.find(':'); op == 'h' && colon != std::string::npos)
      head.headers.emplace_back(bytes.substr(0, colon), bytes.substr(colon + 1));
    if (op == 'b' && !bytes.empty()) pieces.push_back(bytes);
  }
  const std::string body = Join(pieces, "");
  const std::string_view type = http::FindHeader(head.headers, "Content-Type").value_or("");
  const std::string streamed = ReadFrames(pieces) + ReadParts(type, pieces);
  Require(streamed == ReadFrames({body}) + ReadParts(type, {body}),
          "a body means the same in any pieces");
  const Result<json::object> object = ParseJsonObject(body);
  return StrCat(ReadRequestHead(head), streamed, object ? ReadJsonBody(*object) : "",
                ReadMcp(head.headers, body));
}

}  // namespace space::fuzz
