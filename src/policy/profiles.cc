#include "policy/profiles.h"

namespace space::policy {
namespace {

// Each list is of words of the form HOST[/PATH_PREFIX]. Anyone can open an account at a registry,
// so a profile that allowed uploads would let a guest publish what it has read. For the same
// reason, a store that many tenants share is listed only with its bucket.
struct Row {
  std::string_view name;
  std::string_view description;
  std::string_view reads;  // GET and HEAD.
  std::string_view posts;  // Queries that use POST, but store nothing.
  std::string_view whole;  // Every method.
};

constexpr std::array kRows = std::to_array<Row>({
    {"alpine", "apk", "dl-cdn.alpinelinux.org"},
    {"conda", "conda, mamba and pixi",
     "conda.anaconda.org repo.anaconda.com conda-mapping.prefix.dev "
     "binstar-cio-packages-prod.s3.amazonaws.com"},
    {"containers", "Pulls from Docker Hub, GHCR, Quay and MCR",
     "registry-1.docker.io index.docker.io auth.docker.io production.cloudflare.docker.com "
     "production.cloudfront.docker.com "
     "docker-images-prod.6aa30f8b08e16409b46e0173d6de2f56.r2.cloudflarestorage.com "
     "ghcr.io pkg-containers.githubusercontent.com quay.io *.quay.io "
     "mcr.microsoft.com *.data.mcr.microsoft.com",
     "auth.docker.io/token ghcr.io/token"},
    {"debian", "apt on Debian", "deb.debian.org security.debian.org"},
    // git fetches by a POST whose path differs from a push's only at its end.
    {"github", "GitHub over HTTPS, pushes and the API included",
     "codeload.github.com raw.githubusercontent.com objects.githubusercontent.com "
     "release-assets.githubusercontent.com media.githubusercontent.com "
     "github-cloud.githubusercontent.com",
     "",
     "github.com api.github.com uploads.github.com lfs.github.com github-cloud.s3.amazonaws.com"},
    {"gitlab", "GitLab.com over HTTPS, pushes and the API included", "", "", "gitlab.com"},
    {"bitbucket", "Bitbucket over HTTPS, pushes and the API included", "", "",
     "bitbucket.org api.bitbucket.org"},
    {"go", "Go modules and toolchains. The proxy passes any module's path on to its host",
     "proxy.golang.org sum.golang.org storage.googleapis.com/proxy-golang-org-prod vuln.go.dev "
     "go.dev/dl dl.google.com/go"},
    {"gradle", "Gradle, its plugins, Maven Central and Google's Maven repository",
     "services.gradle.org downloads.gradle.org plugins.gradle.org plugins-artifacts.gradle.org "
     "github.com/gradle/gradle-distributions/releases/download "
     "release-assets.githubusercontent.com repo.maven.apache.org repo1.maven.org "
     "maven.google.com dl.google.com/dl/android/maven2 dl.google.com/android/maven2"},
    {"huggingface", "Models and data sets from Hugging Face", "huggingface.co hf.co *.hf.co"},
    {"maven", "Maven Central", "repo.maven.apache.org repo1.maven.org"},
    {"npm", "npm, pnpm, Yarn and Bun, and Node's releases and headers",
     "registry.npmjs.org registry.yarnpkg.com repo.yarnpkg.com nodejs.org",
     "registry.npmjs.org/-/npm/v1/security registry.yarnpkg.com/-/npm/v1/security"},
    {"nuget", "NuGet", "api.nuget.org globalcdn.nuget.org www.nuget.org/api/v2"},
    {"php", "Composer, with the archives that it takes from GitHub",
     "repo.packagist.org packagist.org getcomposer.org api.github.com/repos codeload.github.com",
     "packagist.org/api/security-advisories"},
    {"python", "pip, uv and Poetry", "pypi.org files.pythonhosted.org"},
    {"ruby", "gem and Bundler", "rubygems.org index.rubygems.org"},
    {"rust", "Cargo and rustup",
     "index.crates.io static.crates.io crates.io static.rust-lang.org sh.rustup.rs"},
    {"ubuntu", "apt on Ubuntu",
     "archive.ubuntu.com *.archive.ubuntu.com security.ubuntu.com ports.ubuntu.com"},
});

void AddPlaces(std::string_view words, const std::vector<std::string>& methods, Lists& lists) {
  if (words.empty()) return;
  for (const std::string_view word : Split(words, ' ')) {
    const size_t slash = std::min(word.find('/'), word.size());
    Destination& to = lists.allow.emplace_back(*Destination::ParseHost(word.substr(0, slash)));
    to.methods = methods;
    to.path_prefix = word.substr(slash);
  }
}

}  // namespace

const std::map<std::string, BuiltInProfile>& BuiltInProfiles() {
  static const std::map<std::string, BuiltInProfile> kAll = [] {
    std::map<std::string, BuiltInProfile> all;
    for (const Row& row : kRows) {
      BuiltInProfile& profile = all[std::string(row.name)];
      profile.description = row.description;
      AddPlaces(row.reads, {"GET", "HEAD"}, profile.lists);
      AddPlaces(row.posts, {"POST"}, profile.lists);
      AddPlaces(row.whole, {}, profile.lists);
    }
    return all;
  }();
  return kAll;
}

}  // namespace space::policy
