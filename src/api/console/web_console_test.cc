#include "api/console/web_console.h"

#include <gtest/gtest.h>

namespace space::api {
namespace {

bool Serves(std::string method, std::string target) {
  return IsConsoleFile({.method = std::move(method), .target = std::move(target)});
}

TEST(WebConsole, ServesItsPageAndFiles) {
  for (const char* target : {"/", "/?from=mail", "/console/main.js", "/console/base.css",
                             "/console/logo.svg", "/console/xterm.js", "/console/fit.js"})
    EXPECT_TRUE(Serves("GET", target)) << target;
}

TEST(WebConsole, LeavesAllElseToTheApi) {
  EXPECT_FALSE(Serves("POST", "/"));
  for (const char* target :
       {"", "?", "//", "/main.js", "/v1/host", "/console", "/console/", "/console/absent.js",
        "/console/src/main.js", "/console/../console/main.js", "/console/package.json"})
    EXPECT_FALSE(Serves("GET", target)) << target;
}

}  // namespace
}  // namespace space::api
