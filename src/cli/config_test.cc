#include "cli/config.h"

#include "support/temp_dir.h"

namespace space::cli {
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
      {"\n\nlisten = 'open", "f: line 3: "},
      {"pool.size = 1\npool.size = 2", "f: line 2: "}};
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(ParseConfig(text, "f"), Fails(ErrorKind::kInvalid, message));
  }
}

TEST(Config, OnlyANamedFileHasToExist) {
  const TempDir data;
  EXPECT_THAT(LoadConfig("", data.path()), IsOk());
  Must(WriteFile(data / "config.toml", "pool.size = 9"));
  EXPECT_EQ(Must(LoadConfig("", data.path())).worker.pool_size, 9U);
  EXPECT_THAT(LoadConfig(data / "other.toml", data.path()),
              Fails(ErrorKind::kNotFound, "other.toml"));
}

}  // namespace
}  // namespace space::cli
