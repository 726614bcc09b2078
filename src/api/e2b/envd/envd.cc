#include "api/e2b/envd/envd.h"

#include "api/e2b/envd/metrics.h"
#include "api/e2b/envd/rpc.h"
#include "api/e2b/envd/transfers.h"
#include "api/e2b/errors.h"

namespace space::api::e2b::envd {
namespace {

constexpr std::array<std::string_view, 5> kPlainRoutes = {
    "GET /files", "POST /files", "GET /health", "GET /envs", "GET /metrics"};
// Clients send these for each keystroke, or at intervals.
constexpr std::array<std::string_view, 5> kUnaudited = {"SendInput", "Update", "GetWatcherEvents",
                                                        "health", "metrics"};

bool IsCall(const http::Target& target) {
  const std::vector<std::string>& path = target.segments;
  return path.size() == 2 && (path[0] == "process.Process" || path[0] == "filesystem.Filesystem");
}

// One with no handler, if there is none of that name.
Method FindMethod(std::string_view name) {
  for (const auto methods : {ProcessMethods, FileMethods, WatchMethods}) {
    for (const Method& method : methods()) {
      if (method.name == name) return method;
    }
  }
  return {name};
}

Async<> SendJson(http::Exchange* exchange, json::object body) {
  const std::string text = ToJson(std::move(body));
  co_return co_await exchange->Respond(200, "application/json", text);
}

Async<> SendMetrics(http::Exchange* exchange, guest_io::Guest guest) {
  CO_TRY_ASSIGN(const Metrics metrics, co_await Measure(std::move(guest)));
  json::object body = {{"ts", ToMicros(metrics.time) / 1'000'000},
                       {"cpu_count", metrics.cpu_count},
                       {"cpu_used_pct", metrics.cpu_used_percent},
                       {"mem_total", metrics.memory_total},
                       {"mem_used", metrics.memory_used},
                       {"mem_cache", metrics.memory_cached},
                       {"mem_total_mib", metrics.memory_total / kMiB},
                       {"mem_used_mib", metrics.memory_used / kMiB},
                       {"disk_total", metrics.disk_total},
                       {"disk_used", metrics.disk_used}};
  co_return co_await SendJson(exchange, std::move(body));
}

}  // namespace

const std::vector<std::string>& AllRoutes() {
  static const std::vector<std::string> kAll = [] {
    std::vector<std::string> all;
    all.reserve(kPlainRoutes.size());
    for (const std::string_view route : kPlainRoutes) all.push_back(StrCat("envd ", route));
    for (const auto methods : {ProcessMethods, FileMethods, WatchMethods}) {
      for (const Method& method : methods()) all.push_back(StrCat("envd POST /", method.name));
    }
    return all;
  }();
  return kAll;
}

void NoteRoute(http::Exchange* exchange) {
  const Result<http::Target> target = http::Target::Parse(exchange->request().target);
  if (!target) return;
  std::string route =
      StrCat("envd ", exchange->request().method, " /", Join(target->segments, "/"));
  http::Trace& trace = exchange->trace();
  trace.audited = true;
  if (std::ranges::count(AllRoutes(), route) == 0) return;
  trace.audited = std::ranges::count(kUnaudited, route.substr(route.rfind('/') + 1)) == 0;
  trace.route = std::move(route);
}

Envd::Envd(guest_io::Guest guest, std::string sandbox_id, std::string template_id, OpenEnv open_env)
    : guest_(std::move(guest)),
      identity_{{"E2B_SANDBOX", "true"},
                {"E2B_SANDBOX_ID", std::move(sandbox_id)},
                {"E2B_TEMPLATE_ID", std::move(template_id)}},
      open_env_(std::move(open_env)) {}

bool Envd::Serves(const http::Target& target) {
  const std::vector<std::string>& path = target.segments;
  return IsCall(target) || (!path.empty() && (path[0] == "files" || path[0] == "envs"));
}

Task<> Envd::Serve(http::Exchange* exchange, BodyBudget* budget, OrgId org) const {
  const Result<http::Target> target = http::Target::Parse(exchange->request().target);
  if (target && IsCall(*target)) {
    const std::string name = Join(target->segments, "/");
    Call call(exchange, guest_, &identity_, budget, std::move(org));
    co_return co_await call.Run(FindMethod(name));
  }
  const Result<> served = target ? co_await ServePlain(exchange, *target) : target.error();
  if (served || exchange->responded()) co_return;
  if (MeansSandboxGone(served.error()))
    co_return co_await SendError(exchange, 502, std::string(kSandboxNotFound));
  co_await SendError(exchange, AboutUser(served.error()));
}

Async<> Envd::ServePlain(http::Exchange* exchange, http::Target target) const {
  const std::string& method = exchange->request().method;
  const std::string path = '/' + Join(target.segments, "/");
  if (path == "/files/compose") co_return Unsupported("composing files");
  const bool files = path == "/files";
  if (std::ranges::count(kPlainRoutes, "GET " + path) == 0)
    co_return MakeError(ErrorKind::kNotFound, "a sandbox has no route ", Quote(path));
  if (std::ranges::count(kPlainRoutes, StrCat(method, ' ', path)) == 0) {
    exchange->AddHeader("Allow", files ? "GET, POST" : "GET");
    co_return MakeError(ErrorKind::kWrongMethod, path, " does not take ", Quote(method));
  }

  if (files) {
    CO_TRY_ASSIGN(FileQuery query, ReadFileQuery(target.query));
    co_return co_await (method == "GET" ? SendFile : ReceiveFiles)(exchange, guest_,
                                                                   std::move(query));
  }
  if (path == "/metrics") co_return co_await SendMetrics(exchange, guest_);
  if (path == "/envs") {
    CO_TRY_ASSIGN(const Environment env, co_await open_env_());
    json::object variables;
    for (const Environment* layer : {&env, &identity_}) {
      for (const auto& [name, value] : *layer) variables[name] = value;
    }
    co_return co_await SendJson(exchange, std::move(variables));
  }
  exchange->AddHeader("Cache-Control", "no-store");
  CO_TRY(co_await exchange->Begin(204, 0));
  co_return co_await exchange->End();
}

}  // namespace space::api::e2b::envd
