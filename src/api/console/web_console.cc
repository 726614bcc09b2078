#include "api/console/web_console.h"

#include "api/request/inputs.h"
#include "embedded/console.h"

namespace space::api {
namespace {

constexpr std::string_view kFolder = "/console/";

// xterm.js writes its own style elements. Trusted Types leaves no way to turn a string into markup.
constexpr std::string_view kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

constexpr std::pair<std::string_view, std::string_view> kMediaTypes[] = {
    {".html", "text/html; charset=utf-8"},
    {".js", "text/javascript; charset=utf-8"},
    {".css", "text/css; charset=utf-8"},
    {".svg", "image/svg+xml"}};

struct File {
  std::string_view type;
  std::string_view text;
};

std::optional<File> FileFor(const http::Head& request) {
  std::string_view wanted = PathOf(request);
  if (request.method != "GET" || (wanted != "/" && !wanted.starts_with(kFolder)))
    return std::nullopt;
  wanted = wanted == "/" ? "index.html" : wanted.substr(kFolder.size());
  for (const auto& [path, text] : kConsoleFiles) {
    if (path.substr(path.rfind('/') + 1) != wanted) continue;
    for (const auto& [ending, type] : kMediaTypes)
      if (path.ends_with(ending)) return File{type, text};
  }
  return std::nullopt;
}

}  // namespace

bool IsConsoleFile(const http::Head& request) { return FileFor(request).has_value(); }

Task<> SendConsoleFile(http::Exchange* exchange) {
  const File file = FileFor(exchange->request()).value();
  exchange->set_anonymous(true);
  exchange->trace().route = "console";
  exchange->AddHeader("Content-Security-Policy", std::string(kPolicy));
  exchange->AddHeader("Cross-Origin-Opener-Policy", "same-origin");
  exchange->AddHeader("Cross-Origin-Resource-Policy", "same-origin");
  exchange->AddHeader("Referrer-Policy", "no-referrer");
  exchange->AddHeader("Cache-Control", "no-store");
  std::ignore = co_await exchange->Respond(200, file.type, file.text);
}

}  // namespace space::api
