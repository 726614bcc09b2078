#include "api/native/requests.h"

#include "support/results.h"

namespace space::api::native {
namespace {

using Words = std::vector<std::string>;

json::object Object(std::string_view members) {
  return Must(ParseJsonObject(StrCat('{', members, '}')));
}

// Each adds what is required, unless `members` has it.
Result<sandbox::Creation> Create(std::string_view members) {
  json::object body = Object(members);
  body.emplace("template", "base");
  return ParseCreate(body, {.shape = {2, 1024, 2048}});
}
Result<guest_io::Command> Command(std::string_view members) {
  json::object body = Object(members);
  body.emplace("command", json::array{"true"});
  return ParseCommand(body, /*stdin_by_default=*/true);
}

// Ways to write a value of size `n`.
std::string Number(size_t n) { return StrCat(n); }
std::string Text(size_t n) { return StrCat('"', std::string(n, 'x'), '"'); }
std::string Items(size_t n) { return Join(Words(n, Text(1)), ","); }
std::string Entries(size_t n) {
  Words entries;
  for (size_t i = 0; i < n; ++i) entries.push_back(StrCat("\"k", i, "\": \"\""));
  return Join(entries, ",");
}
// Entries whose names and values have `n` bytes in all.
std::string Bytes(size_t n) {
  Words entries;
  for (size_t at = 0; at < n; at += 1000) {
    entries.push_back(
        StrCat("\"k", 100 + at / 1000, "\":", Text(std::min<size_t>(n - at, 1000) - 4)));
  }
  return Join(entries, ",");
}

struct Limit {
  std::string members;  // With @ for the value.
  std::string (*write)(size_t);
  size_t last_good;
  size_t first_bad;
  std::string field;

  std::string With(size_t n) const {
    return std::string(members).replace(members.find('@'), 1, write(n));
  }
};

void ExpectLimits(auto parse, const std::vector<Limit>& limits) {
  for (const Limit& limit : limits) {
    SCOPED_TRACE(StrCat(limit.members, " at ", limit.last_good));
    EXPECT_THAT(parse(limit.With(limit.last_good)), IsOk());
    EXPECT_EQ(DetailOf(parse(limit.With(limit.first_bad)), "field"), limit.field);
  }
}

TEST(ParseCreate, FillsInDefaults) {
  const sandbox::Creation request = Must(Create(""));
  EXPECT_EQ(request.spec.shape, (Shape{2, 1024, 2048}));
  EXPECT_EQ(request.spec.idle_timeout, 6h);
  EXPECT_EQ(request.runtime, std::nullopt);
  EXPECT_TRUE(request.default_policy);
}

TEST(ParseCreate, ReadsEveryField) {
  const sandbox::Creation creation = Must(Create(R"(
      "name": "n", "template": "t", "runtime": "fc", "resources": {"vcpu": 4, "disk_mib": 1},
      "env": {"_A1": "b", "GONE": null}, "metadata": {"s": "1", "i": 1, "b": true, "gone": null},
      "idle_timeout": "5m", "idle_action": "delete",
      "network_policy": {"egress": {"default_action": "deny"}})"));
  const SandboxSpec& spec = creation.spec;
  EXPECT_FALSE(creation.default_policy);
  EXPECT_EQ(spec.name, "n");
  EXPECT_EQ(spec.template_reference, "t");
  EXPECT_EQ(creation.runtime, "fc");
  EXPECT_EQ(spec.shape, (Shape{4, 1024, 128}));
  EXPECT_EQ(spec.env, (Environment{{"_A1", "b"}}));
  EXPECT_EQ(spec.metadata, (Metadata{{"s", "1"}, {"i", 1}, {"b", true}}));
  EXPECT_EQ(spec.idle_timeout, 5min);
  EXPECT_EQ(spec.idle_action, IdleAction::kDelete);
}

TEST(ParseTemplateSettings, TellsLeavingAPolicyFromRemovingIt) {
  const auto parse = [](std::string_view text) {
    return ParseTemplateSettings(Must(ParseJsonObject(text)));
  };
  EXPECT_FALSE(Must(parse(R"({"pool_size": 2})")).policy.has_value());
  const auto removed = Must(parse(R"({"network_policy": {"mode": "none"}})")).policy;
  EXPECT_TRUE(removed.has_value() && !removed->has_value());
  EXPECT_THAT(parse(R"({"pool_size": 33})"), Fails(ErrorKind::kSchema, "pool_size"));
  EXPECT_THAT(parse(R"({"network_policy": {"mode": "set"}})"), Fails(ErrorKind::kSchema, "policy"));
}

TEST(ParseCreate, Limits) {
  const std::string long_name(129, 'x');
  ExpectLimits(Create,
               {{R"("name": @)", Text, 256, 257, "name"},
                {R"("template": @)", Text, 512, 513, "template"},
                {R"("resources": {"vcpu": @})", Number, 1, 0, "resources.vcpu"},
                {R"("resources": {"vcpu": @})", Number, 32, 33, "resources.vcpu"},
                {R"("resources": {"memory_mib": @})", Number, 256, 255, "resources.memory_mib"},
                {R"("resources": {"memory_mib": @})", Number, 65536, 65537, "resources.memory_mib"},
                {R"("resources": {"disk_mib": @})", Number, 1, 0, "resources.disk_mib"},
                {R"("resources": {"disk_mib": @})", Number, 131072, 131073, "resources.disk_mib"},
                {R"("idle_timeout": "@d")", Number, 3650, 3651, "idle_timeout"},
                {R"("env": {@: ""})", Text, 128, 129, "env." + long_name},
                {R"("env": {"A": @})", Text, 8192, 8193, "env.A"},
                {R"("env": {@})", Entries, 256, 257, "env"},
                {R"("env": {@})", Bytes, 65536, 65537, "env"},
                {R"("metadata": {@: ""})", Text, 1, 0, "metadata."},
                {R"("metadata": {@: ""})", Text, 128, 129, "metadata." + long_name},
                {R"("metadata": {"a": @})", Text, 1024, 1025, "metadata.a"},
                {R"("metadata": {"a": @})", Number, INT64_MAX, 1ULL << 63, "metadata.a"},
                {R"("metadata": {@})", Entries, 64, 65, "metadata"},
                {R"("metadata": {@})", Bytes, 16384, 16385, "metadata"}});
}

TEST(ParseCreate, NamesAWrongField) {
  const std::pair<const char*, const char*> cases[] = {
      {R"("template": null)", "template"},
      {R"("resources": {"memory": 512})", "resources.memory"},
      {R"("env": {"1A": ""})", "env.1A"},
      {R"("env": {"A=B": ""})", "env.A=B"},
      {R"("metadata": {"a": 1.5})", "metadata.a"},
      {R"("idle_action": "delete")", "idle_action"},
      {R"("idle_timeout": "1h", "idle_action": "nap")", "idle_action"},
      {R"("auto_lifecycle": {})", "auto_lifecycle"},
      {R"("network_policy": {"egress": {"default_action": "maybe"}})",
       "network_policy.egress.default_action"},
      {R"("network_policy": {"egress": {"default_action": "deny", "allow": [{}]}})",
       "network_policy.egress.allow[0].domain"}};
  for (const auto& [members, field] : cases) EXPECT_EQ(DetailOf(Create(members), "field"), field);
}

TEST(ParseCommand, ReadsEveryField) {
  const guest_io::Command spawn = Must(Command(R"(
      "command": ["echo", ""], "env": {"A": "b=c"}, "cwd": "/w", "user": "u", "tag": "t",
      "timeout": "2s", "stdin": false, "pty": {"cols": 100})"));
  EXPECT_EQ(spawn.argv, (Words{"echo", ""}));
  EXPECT_EQ(spawn.env, Words{"A=b=c"});
  EXPECT_EQ((Words{spawn.cwd, spawn.user, spawn.tag}), (Words{"/w", "u", "t"}));
  EXPECT_EQ(spawn.timeout_ms, 2000U);
  EXPECT_FALSE(spawn.open_stdin);
  EXPECT_EQ(spawn.terminal.value().cols, 100);
  EXPECT_TRUE(Must(Command("")).open_stdin);
  EXPECT_FALSE(Must(Command("")).terminal);
}

TEST(ParseCommand, Limits) {
  ExpectLimits(Command, {{R"("command": [@])", Items, 1, 0, "command"},
                         {R"("command": [@])", Items, 4096, 4097, "command"},
                         {R"("command": [@])", Text, 1, 0, "command"},
                         {R"("command": ["x", @])", Text, 262143, 262144, "command"},
                         {R"("cwd": @)", Text, 4096, 4097, "cwd"},
                         {R"("user": @)", Text, 256, 257, "user"},
                         {R"("tag": @)", Text, 256, 257, "tag"},
                         {R"("timeout": "@ms")", Number, 1, 0, "timeout"},
                         {R"("pty": {"cols": @})", Number, 1, 0, "pty.cols"},
                         {R"("pty": {"rows": @})", Number, 65535, 65536, "pty.rows"}});
  EXPECT_EQ(DetailOf(Command(R"("command": null)"), "field"), "command");
}

TEST(ParseTerminal, DefaultsToAShell) {
  const guest_io::Command spawn = Must(ParseTerminal(Object(R"("size": {"rows": 50})")));
  EXPECT_EQ(spawn.argv, Words{"/bin/sh"});
  EXPECT_EQ(spawn.terminal.value().cols, 80);
  EXPECT_EQ(spawn.terminal.value().rows, 50);
}

}  // namespace
}  // namespace space::api::native
