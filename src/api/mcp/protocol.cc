#include "api/mcp/protocol.h"

#include <algorithm>
#include <array>

#include "base/crypto.h"
#include "embedded/mcp/tools.json.h"

namespace space::api::mcp {
namespace {

// The newest first. All others open with `initialize`.
constexpr std::array<std::string_view, 5> kVersions = {"2026-07-28", "2025-11-25", "2025-06-18",
                                                       "2025-03-26", "2024-11-05"};
constexpr std::string_view kVersionKey = "io.modelcontextprotocol/protocolVersion";
constexpr std::string_view kCapabilitiesKey = "io.modelcontextprotocol/clientCapabilities";
constexpr std::string_view kVersionHeader = "MCP-Protocol-Version";
constexpr std::string_view kOpening = "=?base64?";
constexpr std::string_view kClosing = "?=";
constexpr int kCacheMillis = 300'000;

bool IsKnown(std::string_view version) { return std::ranges::count(kVersions, version) > 0; }
bool HasHandshake(std::string_view version) { return IsKnown(version) && version != kVersions[0]; }
json::array Versions() { return json::array(kVersions.begin(), kVersions.end()); }

bool IsEncoded(std::string_view value) {
  return value.starts_with(kOpening) && value.substr(kOpening.size()).ends_with(kClosing);
}

Fault Unsupported(std::string_view version) {
  return {Fault::kVersion,
          StrCat("the protocol version ", Quote(version), " is not supported"),
          {{"supported", Versions()}, {"requested", version}}};
}

Fault Missing(std::string_view key) { return {Fault::kParams, StrCat("params._meta needs ", key)}; }

const json::object& Manifest() {
  static const json::object kManifest = ParseJsonObject(kMcpManifest).value();
  return kManifest;
}

json::object ServerInfo() { return {{"name", "space"}, {"version", SPACE_VERSION}}; }

json::object Introduction() {
  json::object result = {{"instructions", StringAt(Manifest(), "instructions")}};
  result["capabilities"].emplace_object()["tools"].emplace_object();
  return result;
}

json::object Cacheable(json::object result) {
  result.insert({{"ttlMs", kCacheMillis}, {"cacheScope", "private"}});
  return result;
}

}  // namespace

Message Message::Parse(std::string_view text) {
  Message message;
  Result<json::object> object = ParseJsonObject(text);
  if (!object) {
    const bool is_json = object.error().kind == ErrorKind::kSchema;
    message.fault = Fault{is_json ? Fault::kRequest : Fault::kParse, object.error().message};
    return message;
  }
  const json::value* id = object->if_contains("id");
  if (id != nullptr && (id->is_string() || id->is_int64() || id->is_uint64())) message.id = *id;
  message.method = StringAt(*object, "method");
  json::value& params = (*object)["params"];
  if (StringAt(*object, "jsonrpc") != "2.0" || message.method.empty()) {
    message.fault = Fault{Fault::kRequest, R"(a message needs "jsonrpc": "2.0", and a method)"};
  } else if (object->contains("id") && message.id.is_null()) {
    message.fault = Fault{Fault::kRequest, "id: must be a string or an integer"};
  } else if (params.is_object()) {
    message.params = std::move(params.get_object());
  } else if (!params.is_null()) {
    message.fault = Fault{Fault::kRequest, "params: must be an object"};
  }
  if (const json::object& meta = ObjectAt(message.params, "_meta"); meta.contains(kVersionKey))
    message.version = StringAt(meta, kVersionKey);
  return message;
}

std::optional<Fault> CheckRequest(const Message& request, const http::Fields& headers) {
  if (!request.version) {
    const std::string_view version =
        http::FindHeader(headers, kVersionHeader).value_or(kVersions.back());
    if (request.method == "initialize") return std::nullopt;
    if (!IsKnown(version)) return Unsupported(version);
    if (!HasHandshake(version) || request.method == "server/discover") return Missing(kVersionKey);
    return std::nullopt;
  }
  for (const auto& [name, wanted] : HeadersFor(request)) {
    const std::optional<std::string_view> given = http::FindHeader(headers, name);
    if (!given ||
        (name == "Mcp-Name" ? DecodeHeader(*given) != DecodeHeader(wanted) : *given != wanted)) {
      return Fault{Fault::kHeaders,
                   StrCat("the header ", name, " must be ", Quote(wanted), ", as in the body")};
    }
  }
  if (!IsKnown(*request.version)) return Unsupported(*request.version);
  const json::value* capabilities = ObjectAt(request.params, "_meta").if_contains(kCapabilitiesKey);
  if (capabilities == nullptr || !capabilities->is_object()) return Missing(kCapabilitiesKey);
  return std::nullopt;
}

http::Fields HeadersFor(const Message& request) {
  http::Fields headers;
  if (!request.version) return headers;
  headers.emplace_back(kVersionHeader, EncodeHeader(*request.version));
  headers.emplace_back("Mcp-Method", EncodeHeader(request.method));
  if (request.is_tool_call())
    headers.emplace_back("Mcp-Name", EncodeHeader(StringAt(request.params, "name")));
  return headers;
}

Response Answer(const Message& request) {
  if (request.method == "tools/list") {
    if (!StringAt(request.params, "cursor").empty())
      return Fail(request, {Fault::kParams, "cursor: the list has only one page"});
    json::object result{{"tools", ToolDefinitions()}};
    return Succeed(request, request.version ? Cacheable(std::move(result)) : result);
  }
  if (request.version && request.method == "server/discover") {
    json::object result = Cacheable(Introduction());
    result["supportedVersions"] = Versions();
    return Succeed(request, std::move(result));
  }
  if (!request.version && request.method == "initialize") {
    const std::string asked = StringAt(request.params, "protocolVersion");
    json::object result = Introduction();
    result["protocolVersion"] = HasHandshake(asked) ? std::string_view(asked) : kVersions[1];
    result["serverInfo"] = ServerInfo();
    return Succeed(request, std::move(result));
  }
  if (!request.version && request.method == "ping") return Succeed(request, {});
  return Fail(request, {Fault::kMethod, StrCat("no method ", Quote(request.method))});
}

Response Succeed(const Message& request, json::object result) {
  if (request.version) {
    result["resultType"] = "complete";
    result["_meta"].emplace_object()["io.modelcontextprotocol/serverInfo"] = ServerInfo();
  }
  Response response{.body = {{"jsonrpc", "2.0"}, {"id", request.id}}};
  response.body["result"] = std::move(result);
  return response;
}

Response Fail(const Message& request, const Fault& fault) {
  // A client that shook hands takes any other status for the end of its session.
  if (!request.version) return Reject(request, fault, 200);
  return Reject(request, fault, fault.code == Fault::kMethod ? 404 : 400);
}

Response Reject(const Message& request, const Fault& fault, int status) {
  json::object error = {{"code", static_cast<int>(fault.code)}, {"message", fault.message}};
  if (!fault.data.empty()) error["data"] = fault.data;
  // An id that is not known is null. Without one, the official Python client drops the message.
  return {status, {{"jsonrpc", "2.0"}, {"id", request.id}, {"error", std::move(error)}}};
}

std::string EncodeHeader(std::string_view text) {
  const bool plain = std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
  if (plain && Trim(text) == text && !IsEncoded(text)) return std::string(text);
  return StrCat(kOpening, ToBase64(text), kClosing);
}

std::optional<std::string> DecodeHeader(std::string_view value) {
  if (!IsEncoded(value)) return std::string(value);
  value.remove_prefix(kOpening.size());
  value.remove_suffix(kClosing.size());
  return FromBase64(value);
}

const json::array& ToolDefinitions() { return ArrayAt(Manifest(), "tools"); }

}  // namespace space::api::mcp
