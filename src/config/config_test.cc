#include "config/config.h"

#include "support/temp_dir.h"
#include "tls/trust.h"

namespace space::config {
namespace {

const std::vector<std::string> kEveryKey = {"listen = '[::1]:9'",
                                            "[vm]",
                                            "accelerator = 'tcg'",
                                            "qemu = '/opt/qemu'",
                                            "substitute_runtime = true",
                                            "uid_base = 100000",
                                            "vcpu = 3",
                                            "memory_mib = 300",
                                            "disk_mib = 400",
                                            "[pool]",
                                            "size = 0",
                                            "[preview]",
                                            "domain = 'Preview.Example.com.'",
                                            "[limits]",
                                            "sandboxes = 5",
                                            "memory_mib = 600",
                                            "connections = 7",
                                            "client_timeout = '8s'",
                                            "guest_timeout = '9m'  # A comment."};

TEST(Config, ReadsEveryKeyWhateverTheEditor) {
  for (const std::string& text : {Join(kEveryKey, "\n"), Join(kEveryKey, "\r\n") + "\r\n",
                                  "\xef\xbb\xbf" + Join(kEveryKey, "\r\n")}) {
    const Config config = Must(ParseConfig(text, "f"));
    EXPECT_EQ(config.listen.value().ToString(), "[::1]:9");
    EXPECT_EQ(config.accelerator, vmm::Accelerator::kEmulated);
    EXPECT_EQ(config.qemu, "/opt/qemu");
    EXPECT_TRUE(config.substitute_runtime);
    EXPECT_EQ(config.uid_base, 100000U);
    EXPECT_EQ(config.worker.default_shape, (Shape{3, 300, 400}));
    EXPECT_EQ(config.worker.pool_size, 0U);
    EXPECT_EQ(config.preview_domain, "preview.example.com");
    EXPECT_EQ(config.capacity.sandboxes, 5U);
    EXPECT_EQ(config.capacity.memory_mib, 600U);
    EXPECT_EQ(config.http.connections, 7U);
    EXPECT_EQ(config.http.client_timeout, 8s);
    EXPECT_EQ(config.worker.guest_timeout, 9min);
  }
}

TEST(Config, PoolsGetAQuarterOfTheMemoryUnlessItIsSet) {
  EXPECT_EQ(Must(ParseConfig("limits.memory_mib = 4000", "f")).worker.pool_memory_mib, 1000U);
  EXPECT_EQ(Must(ParseConfig("pool.memory_mib = 0", "f")).worker.pool_memory_mib, 0U);
}

TEST(Config, TheQueueIsBrief) {
  const Config config = Must(ParseConfig("[limits]\nqueue_length = 0\nqueue_wait = '1m'", "f"));
  EXPECT_EQ(config.queueing.length, 0U);
  EXPECT_EQ(config.queueing.wait, 1min);
  EXPECT_THAT(ParseConfig("limits.queue_wait = '61s'", "f"),
              Fails(ErrorKind::kInvalid, "at most 1m"));
}

TEST(Config, DefaultsAreCautious) {
  const Config config = Must(ParseConfig("vm.accelerator = 'auto'", "f"));
  EXPECT_EQ(config.accelerator, std::nullopt);
  EXPECT_FALSE(config.listen);
  EXPECT_FALSE(config.substitute_runtime);
}

TEST(Config, AnErrorNamesTheFileAndTheLine) {
  const std::pair<const char*, const char*> cases[] = {
      {"\nlisen = 'a:1'", "f: line 2: lisen is not a setting"},
      {"[vm]\n\ncpus = 1", "f: line 3: vm.cpus is not a setting"},
      {"\n[vms]", "f: line 2: vms is not a setting"},
      {"vm = 1", "f: line 1: vm is not a setting"},
      {"[vm]\r\nvcpu = '2'", "f: line 2: vm.vcpu: must be a whole number from 1 to 32"},
      {"vm.vcpu = 33", "f: line 1: vm.vcpu: must be a whole number"},
      {"vm.vcpu = 2.0", "f: line 1: vm.vcpu: must be a whole number"},
      {"vm.uid_base = 0", "f: line 1: vm.uid_base: must be a whole number"},
      {"vm.substitute_runtime = 'true'", "f: line 1: vm.substitute_runtime: must be true or false"},
      {"vm.accelerator = 'xen'", "f: line 1: vm.accelerator: 'xen' is not"},
      {"limits.client_timeout = 30", "f: line 1: limits.client_timeout: must be a string"},
      {"listen = '7878'", "f: line 1: listen: '7878' is not HOST:PORT"},
      {"listen = 'http://localhost:9'", "f: line 1: listen: 'http://localhost:9' is not HOST:PORT"},
      {"e2b.domain = 'https://a.test'", "f: line 1: e2b.domain: "},
      {"cluster.advertise = 'https://192.0.2.1'", "f: line 1: cluster.advertise: 'https://"},
      {"cluster.advertise = 'worker.test:9'", "f: line 1: cluster.advertise: 'worker.test:9' is"},
      {"\xff\xfe[", "f: it is in UTF-16"},
      {"\n\nlisten = 'open", "f: line 3: "},
      {"\nlisten = \u201c127.0.0.1:1\u201d", "The line has a curly quote (U+201C)"},
      {"pool.size = 1\npool.size = 2", "f: line 2: "}};
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(ParseConfig(text, "f"), Fails(ErrorKind::kInvalid, message));
  }
}

TEST(Config, HostsMayHaveCapitalsAndATrailingDot) {
  const Config config = Must(ParseConfig(R"(listen = "LocalHost.:9"
      egress.proxy = "http://Proxy.Test.:3128"
      egress.profiles.p.allow = ["PyPI.Test."]
      keys.default = {vault = "HTTPS://Vault.Test./", token_file = "/t", name = "n"})",
                                         "f"));
  EXPECT_EQ(config.listen.value().host, "localhost");
  EXPECT_EQ(config.egress.dialer.proxy.value().host, "proxy.test");
  EXPECT_EQ(config.egress.profiles.at("p").allow.at(0).name, "pypi.test");
  EXPECT_EQ(config.keys.at("default").vault.value().server.host, "vault.test");
}

TEST(Config, AWorkerAdvertisesAnAddressWithOrWithoutAPort) {
  for (const char* address : {"192.0.2.1", "192.0.2.1:9", "2001:db8::1", "[2001:db8::1]:9"}) {
    const std::string text = StrCat("cluster.advertise = '", address, '\'');
    EXPECT_EQ(Must(ParseConfig(text, "f")).cluster.advertise, address);
  }
}

TEST(Config, AnErrorInALongListNamesTheItemsLine) {
  EXPECT_THAT(ParseConfig("[egress.profiles.p]\nallow = [\n'a.test',\n'https://b.test']", "f"),
              Fails(ErrorKind::kInvalid, "on line 4: 'https://b.test' is not a host name"));
}

TEST(Config, OnlyANamedFileHasToExist) {
  const TempDir data;
  EXPECT_THAT(LoadConfig("", data.path()), IsOk());
  Must(WriteFile(data / "config.toml", "pool.size = 9"));
  EXPECT_EQ(Must(LoadConfig("", data.path())).worker.pool_size, 9U);
  EXPECT_THAT(LoadConfig(data / "other.toml", data.path()),
              Fails(ErrorKind::kNotFound, "other.toml"));
}

const std::vector<std::string> kEgressKeys = {
    "[egress]",
    "reachable_private = ['10.1.2.3/24', 'FD00::1']",
    "extra_private = ['203.0.113.0/24']",
    "resolvers = ['192.0.2.1', '192.0.2.2:5353', '2001:db8::1', '[2001:db8::2]:54']",
    "proxy = 'HTTP://me:p%40ss@proxy.test:3128/'",
    "proxy_resolves = true",
    "log_retention = '2d'",
    "[egress.profiles.python]",
    "allow = ['PyPI.org.', '*.Files.test:8443', '203.0.113.0/24']",
    "deny = ['upload.pypi.org']",
    "[secret_sources.vault]",
    "org = 'default'",
    "hosts = ['*.GitHub.com.']",
    "vault = 'https://vault.test'",
    "mount = 'team/kv'",
    "namespace = 'admin/team'",
    "token_file = '/token'",
    "refresh = '5s'"};

template <typename T>
std::string Spelt(const std::vector<T>& list) {
  std::vector<std::string> texts;
  for (const T& each : list) texts.push_back(each.ToString());
  return Join(texts, " ");
}

TEST(EgressConfig, ReadsEveryKeyWhateverTheEditor) {
  for (const std::string& text :
       {Join(kEgressKeys, "\n"), "\xef\xbb\xbf" + Join(kEgressKeys, "\r\n") + "\r\n"}) {
    const EgressConfig config = Must(ParseConfig(text, "f")).egress;
    EXPECT_EQ(Spelt(config.dialer.reachable_private), "10.1.2.0/24 fd00::1/128");
    EXPECT_EQ(Spelt(config.dialer.extra_private), "203.0.113.0/24");
    EXPECT_EQ(Spelt(config.dialer.resolvers),
              "192.0.2.1:53 192.0.2.2:5353 [2001:db8::1]:53 [2001:db8::2]:54");
    const auto [host, port, credentials] = config.dialer.proxy.value();
    EXPECT_EQ(StrCat(credentials, ' ', host, ' ', port), "me:p@ss proxy.test 3128");
    EXPECT_TRUE(config.dialer.proxy_resolves);
    EXPECT_EQ(config.log_retention, 48h);
    EXPECT_EQ(Spelt(config.profiles.at("python").allow),
              "pypi.org *.files.test:8443 203.0.113.0/24");
    EXPECT_EQ(Spelt(config.profiles.at("python").deny), "upload.pypi.org");
    const egress::SecretSource& source = config.sources.at("vault");
    EXPECT_EQ(Spelt(source.hosts), "*.github.com");
    EXPECT_EQ(source.vault.value().server.ToString(), "vault.test:443");
    EXPECT_EQ(StrCat(source.org, ' ', source.mount, ' ', source.token_file),
              "default team/kv /token");
    EXPECT_EQ(source.vault_namespace, "admin/team");
    EXPECT_EQ(source.refresh, 5s);
  }
}

TEST(EgressConfig, ATableMayBeEmpty) {
  for (const char* text :
       {"[egress]", "[egress.profiles]", "[egress.profiles.a]", "[secret_sources]"})
    EXPECT_THAT(ParseConfig(text, "f"), IsOk()) << text;
}

TEST(EgressConfig, EachRefusalSaysWhatToWrite) {
  const std::string source = "[secret_sources.s]\norg = 'o'\nhosts = ['a.test']\n";
  const std::pair<std::string, std::string> cases[] = {
      {"egress.reachable_private = '10.0.0.0/8'", "must be a list"},
      {"egress.reachable_private = ['db.internal']", "not an address or a range"},
      {"egress.resolvers = ['dns.test']", "not an address such as"},
      {"egress.resolvers = ['192.0.2.0/24']", "not an address such as"},
      {"egress.resolvers = ['udp://192.0.2.1']", "not an address such as"},
      {"egress.proxy = 'proxy.test:3128'", "must be like http://"},
      {"egress.proxy = 'https://proxy.test'", "must be like http://"},
      {"egress.proxy = 'http://proxy.test:99999'", "must be like http://"},
      {"egress.proxy_resolves = true", "needs egress.proxy"},
      {"egress.Proxy = 'http://proxy.test'", "is not a setting"},
      {"egress.log_retention = 7", "in quotes"},
      {"egress.profiles.p.allow = ['https://pypi.org/simple']", "no scheme or path"},
      {"egress.profiles.p.allow = ['a.test, b.test']", "only letters"},
      {"egress.profiles.p.alow = []", "is not a setting"},
      {"egress.profiles.public.allow = []", "its own meaning"},
      {"secret_sources.s.folder = '/a'", "needs an org"},
      {"secret_sources.s.org = 'o'", "needs hosts"},
      {"secret_sources.s.hosts = ['https://a.test']", "no scheme or path"},
      {"secret_sources.s.hosts = ['192.0.2.1']", "a name is needed"},
      {source, "either a folder or a vault"},
      {source + "folder = '~/secrets'", "not an absolute path"},
      {source + "vault = 'vault.test:8200'", "such as https://"},
      {source + "vault = 'https://vault.test/v1/secret'", "such as https://"},
      {source + "vault = 'https://vault.test:99999'", "such as https://"},
      {source + "vault = 'https://vault.test'", "needs a token_file"},
      {source + "mount = '../sys'", "mount"}};
  for (const auto& [text, advice] : cases)
    EXPECT_THAT(ParseConfig(text, "f"), Fails(ErrorKind::kInvalid, advice)) << text;
  EXPECT_THAT(ParseConfig("egress.proxy = 'http://me:hunter 2@p.test'", "f").error().message,
              testing::Not(testing::HasSubstr("hunter")));
}

TEST(Config, ReadsCheckpointsAndKeys) {
  const Config config = Must(
      ParseConfig("[checkpoints]\ninterval = '5m'\nretention = '1d'\n[keys.default]\nfile = '/k'\n"
                  "vault = 'https://vault.test'\ntoken_file = '/t'\nname = 'space'",
                  "f"));
  EXPECT_EQ(config.checkpoints.rolling.interval, 5min);
  EXPECT_EQ(config.checkpoints.rolling.retention, 24h);
  const keys::KeySource& source = config.keys.at("default");
  EXPECT_EQ(std::tie(source.file, source.token_file, source.mount, source.name),
            std::tuple("/k", "/t", "transit", "space"));
  for (const auto& [text, advice] :
       {std::pair("checkpoints.interval = '30s'", "below checkpoints.shortest_interval"),
        {"checkpoints.shortest_interval = '0.5s'", "at least 1s"},
        {"[keys.default]", "needs a file or a vault"},
        {"keys.default.file = 'key'", "not an absolute path"},
        {"keys.default.vault = 'https://vault.test'", "needs a token_file"},
        {"keys.default.name = '../x'", "name"}})
    EXPECT_THAT(ParseConfig(text, "f"), Fails(ErrorKind::kInvalid, advice)) << text;
}

TEST(Config, OnlyAClusterTakesCheckpointsUnasked) {
  const auto intervals = [](std::string_view text) {
    const Config config = Must(ParseConfig(text, "f"));
    return std::vector{config.checkpoints.rolling.interval, config.cluster.checkpoint_interval};
  };
  EXPECT_THAT(intervals(""), testing::ElementsAre(0s, 5min));
  EXPECT_THAT(intervals("checkpoints.shortest_interval = '1h'"), testing::ElementsAre(0s, 1h));
  EXPECT_THAT(intervals("checkpoints.interval = '2m'"), testing::ElementsAre(2min, 2min));
  EXPECT_THAT(intervals("checkpoints.interval = 'off'"), testing::ElementsAre(0s, 0s));
}

TEST(EgressConfig, ReadsTheExtraRootsAtOnce) {
  const TempDir directory;
  const std::string text = StrCat("egress.extra_ca_file = '", directory / "ca.pem", '\'');
  EXPECT_THAT(ParseConfig(text, "f"), Fails(ErrorKind::kNotFound, "ca.pem"));
  Must(WriteFile(directory / "ca.pem", "not PEM"));
  EXPECT_THAT(ParseConfig(text, "f"), Fails(ErrorKind::kInvalid, "no PEM certificate"));
  const std::string pem = Must(tls::Authority::MakeRoot("root")).CertificatePem();
  Must(WriteFile(directory / "ca.pem", pem));
  EXPECT_EQ(Must(ParseConfig(text, "f")).egress.extra_roots, Must(tls::IndexRoots(pem)));
}

TEST(Config, TlsIsRequiredWithTheOperatorsCertificate) {
  const std::string both = "[tls]\ncertificate = '/a'\nkey = '/b'\n";
  EXPECT_FALSE(Must(ParseConfig("", "f")).tls.is_required());
  EXPECT_TRUE(Must(ParseConfig(both, "f")).tls.is_required());
  EXPECT_FALSE(Must(ParseConfig(both + "required = false", "f")).tls.is_required());
  EXPECT_THAT(ParseConfig("tls.key = '/b'", "f"), Fails(ErrorKind::kInvalid, "go together"));
  EXPECT_EQ(Must(ParseConfig("[e2b]\ndomain = 'Box.test'\nport = 443", "f")).e2b.Authority(),
            "box.test");
}

}  // namespace
}  // namespace space::config
