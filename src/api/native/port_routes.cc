// Opening a sandbox's ports for previews, and raw connections to them.
#include "api/native/conditional.h"
#include "api/preview/credentials.h"
#include "api/preview/hosts.h"
#include "http/tunnel.h"

namespace space::api::native {
namespace {

json::object Describe(const Call& call, const Exposure& exposure, bool open) {
  json::object view = {{"port", exposure.port},
                       {"protocol", "tcp"},
                       {"visibility", kVisibilities(exposure.visibility)},
                       {"desired_state", open ? "open" : "closed"},
                       {"apply_state", "applied"},
                       {"url", nullptr},
                       {"token", nullptr},
                       {"browser_url", nullptr},
                       {"created_at", FormatTimestamp(exposure.created_at)},
                       {"updated_at", FormatTimestamp(exposure.updated_at)}};
  if (!open) return view;
  const std::string url = call.services->preview_hosts->Url({exposure.sandbox, exposure.port});
  view["url"] = url;
  view["browser_url"] = url;
  if (exposure.visibility == Visibility::kPrivate) {
    const std::string token = call.services->signer->MakeToken(
        TokenKind::kPreview, call.principal.key_id(), exposure.grant);
    view["token"] = token;
    view["browser_url"] = StrCat(url, '?', preview::kTokenParameter, '=', token);
  }
  return view;
}

Result<preview::Address> AddressOf(const Call& call) {
  TRY_ASSIGN(const SandboxId id, call.Sandbox());
  TRY_ASSIGN(const uint16_t port, sandbox::ParsePort(call.parameters.back()));
  return preview::Address{id, port};
}

void ReadProtocol(ObjectReader& fields) {
  if (fields.Text("protocol", 16).value_or("tcp") != "tcp")
    fields.Reject("protocol", "must be tcp");
}

Async<Reply> ListPorts(Call* call) {
  CO_TRY_ASSIGN(const SandboxId id, call->Sandbox());
  CO_TRY_ASSIGN(const auto exposures, co_await call->services->ports->List(call->org, id));
  CO_TRY_ASSIGN(const Sandbox sandbox, call->services->sandboxes->Get(call->org, id));
  json::array items;
  for (const Exposure& exposure : exposures) items.push_back(Describe(*call, exposure, true));
  co_return Tagged(call, {.body = {{"exposures", std::move(items)},
                                   {"all_ports_public", sandbox.spec.ingress.is_public}}});
}

Async<Reply> OpenPort(Call* call) {
  ObjectReader fields(call->body);
  ReadProtocol(fields);
  const auto visibility = kVisibilities.Parse(fields.Text("visibility", 16).value_or("private"));
  if (!visibility) fields.Reject("visibility", "must be private or public");
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const preview::Address address, AddressOf(*call));
  CO_TRY_ASSIGN(
      const Exposure exposure,
      co_await call->services->ports->Open(call->org, address.sandbox, address.port, *visibility));
  co_return Reply{.body = {{"exposure", Describe(*call, exposure, true)}}};
}

Async<Reply> ClosePort(Call* call) {
  ObjectReader fields(call->body);
  ReadProtocol(fields);
  CO_TRY(fields.Finish());
  CO_TRY_ASSIGN(const preview::Address address, AddressOf(*call));
  CO_TRY_ASSIGN(const Exposure exposure,
                co_await call->services->ports->Close(call->org, address.sandbox, address.port));
  co_return Reply{.body = {{"exposure", Describe(*call, exposure, false)}}};
}

Async<> CarryConnection(Call* call, preview::Address address) {
  CO_TRY_ASSIGN(std::shared_ptr<Stream> guest,
                co_await call->services->ports->Connect(call->org, address.sandbox, address.port));
  CO_TRY_ASSIGN(auto socket, co_await call->exchange->AcceptWebSocket(""));
  co_await http::RunTunnel(std::move(socket), std::move(guest));
  co_return Ok();
}

Async<Reply> ConnectToPort(Call* call) {
  CO_TRY_ASSIGN(const preview::Address address, AddressOf(*call));
  CO_TRY(call->services->sandboxes->Get(call->org, address.sandbox));
  if (!call->exchange->WantsWebSocket()) {
    co_return MakeError(ErrorKind::kInvalid,
                        "this is a WebSocket; for plain HTTP, open the port and use its url");
  }
  co_return Reply{.stream = [call, address] { return CarryConnection(call, address); }};
}

}  // namespace

std::vector<Route> PortRoutes() {
  return {
      {"GET /v1/sandboxes/{id}/ports", ListPorts, kMember, kSandbox, kNoBody, kRunsAgain},
      // Repeating it changes nothing, and a saved reply would put its token in the database.
      {"POST /v1/sandboxes/{id}/ports/{port}/open", OpenPort, kMember, kSandbox, kJson, kRunsAgain},
      {"POST /v1/sandboxes/{id}/ports/{port}/close", ClosePort, kMember, kSandbox, kJson,
       kSameReply},
      {"GET /v1/sandboxes/{id}/ports/{port}/connect", ConnectToPort, kMember, kSandbox, kNoBody,
       kRunsAgain},
  };
}

}  // namespace space::api::native
