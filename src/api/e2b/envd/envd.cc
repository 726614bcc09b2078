#include "api/e2b/envd/envd.h"

#include <deque>

#include "api/e2b/envd/metrics.h"
#include "api/e2b/envd/rpc.h"
#include "api/e2b/envd/transfers.h"
#include "api/errors/e2b.h"
#include "api/request/inputs.h"

namespace space::api::e2b::envd {
namespace {

constexpr std::array<std::string_view, 5> kPlainRoutes = {
    "GET /files", "POST /files", "GET /health", "GET /envs", "GET /metrics"};
// Clients send these for each keystroke, or at intervals.
constexpr std::array<std::string_view, 5> kUnaudited = {"SendInput", "Update", "GetWatcherEvents",
                                                        "health", "metrics"};

bool IsCall(const std::vector<std::string>& path) {
  return path.size() == 2 && (path[0] == "process.Process" || path[0] == "filesystem.Filesystem");
}

const std::vector<Method>& AllMethods() {
  static const auto kAll = Concatenate<Method>({ProcessMethods(), FileMethods(), WatchMethods()});
  return kAll;
}

// A method that does not exist has no handler.
Method FindMethod(std::string_view name) {
  const auto found = std::ranges::find(AllMethods(), name, &Method::name);
  return found != AllMethods().end() ? *found : Method{name};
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
  co_return co_await SendJson(exchange, 200, std::move(body));
}

}  // namespace

const std::vector<api::Route>& AllRoutes() {
  static std::deque<std::string> names;  // A Route only refers to its name.
  static const std::vector<api::Route> kAll = [] {
    for (const std::string_view route : kPlainRoutes) names.push_back(StrCat("envd ", route));
    for (const Method& method : AllMethods()) names.push_back(StrCat("envd POST /", method.name));
    std::vector<api::Route> all;
    for (const std::string& name : names) {
      const Needs needs = name.ends_with(" /health") ? kNothing : kToken;
      all.emplace_back(name, needs, kSandbox, kStreamed, kRunsAgain);
    }
    return all;
  }();
  return kAll;
}

bool IsAudited(const api::Route* route) {
  return route == nullptr ||
         std::ranges::count(kUnaudited, route->name.substr(route->name.rfind('/') + 1)) == 0;
}

Envd::Envd(guest_io::Guest guest, std::string sandbox_id, std::string template_id, OpenEnv open_env)
    : guest_(std::move(guest)),
      identity_{{"E2B_SANDBOX", "true"},
                {"E2B_SANDBOX_ID", std::move(sandbox_id)},
                {"E2B_TEMPLATE_ID", std::move(template_id)}},
      open_env_(std::move(open_env)) {}

bool Envd::Serves(const std::vector<std::string>& path) {
  return IsCall(path) || (!path.empty() && (path[0] == "files" || path[0] == "envs"));
}

Task<> Envd::Serve(http::Exchange* exchange, const Match* match, BodyBudget* budget,
                   OrgId org) const {
  if (IsCall(match->segments)) {
    Call call(exchange, guest_, &identity_, budget, std::move(org));
    co_return co_await call.Run(FindMethod(Join(match->segments, "/")));
  }
  const Result<> served =
      match->malformed ? *match->malformed : co_await ServePlain(exchange, match);
  if (served || exchange->responded()) co_return;
  if (MeansSandboxGone(served.error()))
    co_return co_await SendError(exchange, 502, std::string(kSandboxNotFound));
  co_await SendError(exchange, AboutUser(served.error()));
}

Async<> Envd::ServePlain(http::Exchange* exchange, const Match* match) const {
  const std::string& method = exchange->request().method;
  const std::string path = '/' + Join(match->segments, "/");
  if (path == "/files/compose") co_return Unsupported("composing files");
  const bool files = path == "/files";
  if (std::ranges::count(kPlainRoutes, "GET " + path) == 0)
    co_return MakeError(ErrorKind::kNotFound, "a sandbox has no route ", Quote(path));
  if (std::ranges::count(kPlainRoutes, StrCat(method, ' ', path)) == 0) {
    exchange->AddHeader("Allow", files ? "GET, POST" : "GET");
    co_return MakeError(ErrorKind::kWrongMethod, path, " does not take ", Quote(method));
  }

  if (files) {
    CO_TRY_ASSIGN(FileQuery query, ReadFileQuery(match->query));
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
    co_return co_await SendJson(exchange, 200, std::move(variables));
  }
  exchange->AddHeader("Cache-Control", "no-store");
  CO_TRY(co_await exchange->Begin(204, 0));
  co_return co_await exchange->End();
}

}  // namespace space::api::e2b::envd
