// Keeps the OpenAPI document and the routes the same.
#include "api/native/api.h"

#include "embedded/native/openapi.json.h"
#include "support/results.h"

namespace space::api::native {
namespace {

// What both say of one operation.
struct Facts {
  std::set<std::string> query;
  bool open = false;
};
using Operations = std::map<std::string, Facts>;

Operations Routed() {
  Operations operations;
  for (const Route& route : AllRoutes()) {
    const std::string name = StrCat(ToLower(route.method), ' ', route.pattern);
    EXPECT_FALSE(operations.contains(name)) << name;
    for (const std::string_view parameter : route.query) operations[name].query.emplace(parameter);
    operations[name].open = route.needs == kNothing;
  }
  return operations;
}

void AddQuery(const json::value& document, const json::object& owner, Facts& facts) {
  for (const json::value& listed : ArrayAt(owner, "parameters")) {
    const std::string reference = StringAt(listed.as_object(), "$ref");
    const json::object& parameter =
        (reference.empty() ? listed : document.at_pointer(reference.substr(1))).as_object();
    if (StringAt(parameter, "in") == "query") facts.query.insert(StringAt(parameter, "name"));
  }
}

Operations Documented() {
  const json::value document = Must(ParseJsonObject(kOpenApiDocument));
  Operations operations;
  for (const auto& [path, item] : ObjectAt(document.as_object(), "paths")) {
    for (const char* method : {"get", "put", "post", "delete", "patch", "head", "options"}) {
      if (!item.as_object().contains(method)) continue;
      const json::object& operation = ObjectAt(item.as_object(), method);
      Facts& facts = operations[StrCat(method, ' ', std::string_view(path))];
      AddQuery(document, item.as_object(), facts);
      AddQuery(document, operation, facts);
      const json::object& secured =
          operation.contains("security") ? operation : document.as_object();
      facts.open = ArrayAt(secured, "security").empty();
    }
  }
  return operations;
}

TEST(OpenApi, DescribesExactlyTheRoutes) {
  Operations documented = Documented();
  for (const auto& [name, routed] : Routed()) {
    const auto found = documented.extract(name);
    if (!found) {
      ADD_FAILURE() << name << " is not in the document";
      continue;
    }
    EXPECT_EQ(found.mapped().query, routed.query) << name;
    EXPECT_EQ(found.mapped().open, routed.open) << name;
  }
  for (const auto& [name, facts] : documented) ADD_FAILURE() << name << " has no route";
}

TEST(Routes, OnlyHealthAndTheDocumentAreOpen) {
  std::vector<std::string> open;
  for (const auto& [name, facts] : Routed()) {
    if (facts.open) open.push_back(name);
  }
  EXPECT_THAT(open, testing::ElementsAre("get /health", "get /openapi.json"));
}

}  // namespace
}  // namespace space::api::native
