#include "fuzz/settings.h"

namespace space::fuzz {
namespace {

policy::Destination To(std::string_view text, std::string path_prefix = "",
                       std::vector<std::string> methods = {}) {
  policy::Destination to = *policy::Destination::Parse(text);
  to.path_prefix = std::move(path_prefix);
  to.methods = std::move(methods);
  return to;
}

gateway::Settings Make(int choice) {
  const policy::Scope scope{{To(kSecretHost)}, {"Authorization", "X-API-Key"}};
  gateway::Settings settings{.policy = {.rules = {{"deny[0]", false, To(kDeniedHost)}},
                                        .interception = policy::Interception::kAlways,
                                        .exemptions = {To("pinned.site.test")}},
                             .placeholders = {{"TOKEN", "TOKEN", kPlaceholder, scope}},
                             .header_rules = {{"rule",
                                               To("api.site.test:443", "/rule"),
                                               {{"X-API-Key", "TOKEN", "Key "}}}},
                             .secrets = {{"TOKEN", choice, scope, choice == 1 ? "" : kSecret}}};
  policy::Policy& policy = settings.policy;
  if (choice <= 2) {
    policy.rules.insert(policy.rules.end(), {{"deny[1]", false, To(kSecretHost, "/admin")},
                                             {"allow[0]", true, To("*.site.test")},
                                             {"allow[1]", true, To("*.site.test:22")},
                                             {"allow[2]", true, To("203.0.113.0/24")}});
  }
  if (choice == 2) settings.secrets.clear();
  if (choice == 3)
    policy.rules.push_back({"allow[0]", true, To("*.site.test", "/public", {"GET"})});
  policy.default_allow = choice == 4 || choice == 5;
  if (choice == 4) policy.interception = policy::Interception::kNever;
  if (choice == 5) policy.interception = policy::Interception::kToExplain;
  if (choice == 7) policy.ask_ms = 60'000;
  return settings;
}

}  // namespace

gateway::Settings SettingsFor(std::string_view choice) {
  static const std::vector<gateway::Settings> kAll = {Make(0), Make(1), Make(2), Make(3),
                                                      Make(4), Make(5), Make(6), Make(7)};
  return kAll[choice.empty() ? 0 : (choice.back() & 15) % kAll.size()];
}

}  // namespace space::fuzz
