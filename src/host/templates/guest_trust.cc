#include "host/templates/guest_trust.h"

#include <set>

#include "base/crypto.h"
#include "base/files.h"
#include "base/log.h"
#include "embedded/templates/sitecustomize.py.h"
#include "host/templates/nss_database.h"
#include "wire/trust_paths.h"

namespace space::host {
namespace {

constexpr Duration kFileTimeout = 2min;

// Red Hat's two, SUSE's and Alpine's.
constexpr std::array kOtherBundles = {"/etc/pki/tls/certs/ca-bundle.crt",
                                      "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
                                      "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};
// With which an image may name a bundle. Most would override a user's config file if we set them.
constexpr std::array kImagesVariables = {
    "AWS_CA_BUNDLE",  "CARGO_HTTP_CAINFO", "CONDA_SSL_VERIFY",    "CURL_CA_BUNDLE",    "DENO_CERT",
    "GIT_SSL_CAINFO", "NIX_SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "NPM_CONFIG_CAFILE", "PIP_CERT"};
// From where Red Hat, SUSE and Arch make their bundles again. Debian and Alpine read kRootPem.
constexpr std::array kAnchorFolders = {"/etc/pki/ca-trust/source", "/etc/pki/trust",
                                       "/etc/ca-certificates/trust-source"};

// Changes a guest's files. A change that fails is logged, and the rest are still tried.
class GuestEditor {
 public:
  explicit GuestEditor(channel::GuestChannel* guest) : guest_(guest) {}

  // With its last link followed. Empty if there is nothing of that type.
  Task<std::string> Find(std::string path, wire::FileType type = wire::FileType::kFile) {
    const wire::Stat stat{.user = "root", .path = path, .detailed = true};
    const Result<wire::FileReply> found = co_await guest_->Call(stat, kFileTimeout);
    if (!found || found->detail.type != type) co_return "";
    co_return found->detail.resolved_target.empty() ? path : found->detail.resolved_target;
  }
  Task<bool> Has(std::string path, wire::FileType type = wire::FileType::kFile) {
    const std::string found = co_await Find(std::move(path), type);
    co_return !found.empty();
  }

  Task<> Append(std::string path, std::string text) {
    const wire::OpenToWrite open{.user = "root", .path = path, .parents = true, .append = true};
    Note(co_await Send(open, std::move(text)), path);
  }
  Task<> Write(std::string path, std::string text, uint32_t mode = 0644) {
    const wire::OpenToWrite open{.user = "root", .path = path, .parents = true, .mode = mode};
    Note(co_await Send(open, std::move(text)), path);
  }
  Task<> Link(std::string path, std::string target) {
    const wire::MakeDirectory parent{.user = "root", .path = ParentPath(path)};
    const wire::MakeSymlink link{"root", path, std::move(target)};
    std::ignore = co_await guest_->Call(parent, kFileTimeout);
    const Result<wire::Done> made = co_await guest_->Call(link, kFileTimeout);
    Note(made.status(), path);
  }

  // The first failure, unless a later one was of the guest itself.
  const Result<>& outcome() const { return outcome_; }

 private:
  Async<> Send(wire::OpenToWrite open, std::string text) {
    if (!outcome_ && outcome_.error().kind == ErrorKind::kGuest) co_return outcome_;
    CO_TRY_ASSIGN(const wire::OpenedFile file, co_await guest_->Call(open, kFileTimeout));
    // The file may not end with a newline.
    if (open.append && file.size > 0) text.insert(0, 1, '\n');
    for (size_t at = 0; at < text.size(); at += wire::kChunkBytes) {
      const wire::WriteChunk chunk{file.handle, at, text.substr(at, wire::kChunkBytes)};
      CO_TRY(co_await guest_->Call(chunk, kFileTimeout));
    }
    CO_TRY(co_await guest_->Call(wire::CloseFile{file.handle, true}, kFileTimeout));
    co_return Ok();
  }

  void Note(const Result<>& changed, const std::string& path) {
    LogIfFailed(changed, "setting up ", Quote(path), " in a template");
    if (!changed && (outcome_ || changed.error().kind == ErrorKind::kGuest)) outcome_ = changed;
  }

  channel::GuestChannel* guest_;
  Result<> outcome_ = Ok();
};

// The bundles that the image has or names. If it lacks kBundle, that becomes a link to its
// distribution's bundle, or else gets the public roots.
Task<std::set<std::string>> CompleteBundles(GuestEditor* files, const GuestRoots* roots,
                                            Environment env) {
  std::set<std::string> bundles;
  std::string main = co_await files->Find(wire::kBundle);
  for (const char* path : kOtherBundles) {
    const std::string found = co_await files->Find(path);
    if (found.empty()) continue;
    bundles.insert(found);
    if (!main.empty()) continue;
    main = found;
    co_await files->Link(wire::kBundle, found);
  }
  if (main.empty()) {
    main = wire::kBundle;
    co_await files->Write(main, roots->public_pem);
  }
  bundles.insert(main);
  for (const auto& [name, value] : env) {
    if (std::ranges::count(wire::kBundleVariables, name) +
            std::ranges::count(kImagesVariables, name) ==
        0)
      continue;
    const std::string found = co_await files->Find(value);
    if (!found.empty()) bundles.insert(found);
  }
  co_return bundles;
}

Task<> AddAnchors(GuestEditor* files, std::string pem) {
  for (const char* folder : kAnchorFolders) {
    if (co_await files->Has(folder, wire::FileType::kDirectory))
      co_await files->Write(StrCat(folder, "/anchors/space-interception.crt"), pem);
  }
  // SUSE's update empties the folder that kBundle is in.
  if (co_await files->Has("/var/lib/ca-certificates/ca-bundle.pem")) {
    co_await files->Write(
        "/etc/ca-certificates/update.d/99space.run",
        StrCat("#!/bin/sh\n[ -e ", wire::kBundle,
               " ] || ln -s /var/lib/ca-certificates/ca-bundle.pem ", wire::kBundle, '\n'),
        0755);
  }
}

Task<> AddBrowserPolicies(GuestEditor* files, std::string der) {
  // Of two files that set a policy, the later name wins. So an image's own does.
  for (const char* browser : {"chromium", "opt/chrome", "opt/chrome_for_testing", "opt/edge"}) {
    co_await files->Write(StrCat("/etc/", browser, "/policies/managed/00-space.json"),
                          StrCat(R"({"CACertificates": [")", ToBase64(der), "\"]}\n"));
  }
  const std::string policies =
      StrCat(R"({"policies": {"Certificates": {"Install": [")", wire::kRootPem, "\"]}}}\n");
  co_await files->Write(wire::kFirefoxPolicies, policies);
  // Firefox reads only one file, and this one first.
  constexpr const char* kFirst = "/etc/firefox/policies/policies.json";
  for (const char* own : {kFirst, "/usr/lib/firefox/distribution/policies.json",
                          "/usr/lib/firefox-esr/distribution/policies.json",
                          "/usr/lib64/firefox/distribution/policies.json",
                          "/opt/firefox/distribution/policies.json"}) {
    if (co_await files->Has(own)) co_return;
  }
  co_await files->Write(kFirst, policies);
}

// The links also serve a sudo or a shell that is installed later.
Task<> ConnectLogins(GuestEditor* files) {
  co_await files->Link("/etc/sudoers.d/00-space", wire::kLoginSudoers);
  co_await files->Link("/etc/profile.d/00-space.sh", wire::kLoginProfile);
  // For sessions that read no profile, such as `ssh HOST COMMAND`. A plain su keeps its caller's
  // variables, which pam_env would overwrite.
  const std::string session = StrCat(
      "session [success=1 default=ignore] pam_succeed_if.so quiet service in su:runuser\n"
      "session optional pam_env.so conffile=/dev/null envfile=",
      wire::kLoginPamEnvironment, '\n');
  for (const char* path : {"/etc/pam.d/common-session", "/etc/pam.d/system-login"}) {
    if (co_await files->Has(path)) co_await files->Append(path, session);
  }
}

}  // namespace

Async<> InstallTrust(channel::GuestChannel* guest, const GuestRoots* roots, BuiltImagePtr built) {
  const tls::Authority& root = roots->interception;
  const std::string pem = root.CertificatePem();
  const std::string der = ToDer(root.certificate());
  CO_TRY_ASSIGN(const std::string nss_database, MakeNssDatabase(root.certificate()));
  GuestEditor files(guest);
  std::set<std::string> bundles = {wire::kBundle};
  if (built) {
    bundles = co_await CompleteBundles(&files, roots, built->config.env);
    co_await AddAnchors(&files, pem);
  }
  bundles.insert({wire::kRootPem, "/etc/ssl/certs/" + root.HashedFileName()});
  for (const std::string& path : bundles) co_await files.Append(path, pem);
  co_await files.Write(wire::kRootDer, der);
  co_await files.Write(wire::kNssDatabase, nss_database);
  co_await files.Write(JoinPath(wire::kPythonHooks, "sitecustomize.py"), kSiteCustomize);
  co_await AddBrowserPolicies(&files, der);
  co_await ConnectLogins(&files);
  const Result<> outcome = files.outcome();
  co_return !outcome && built && outcome.error().kind != ErrorKind::kGuest ? Ok() : outcome;
}

}  // namespace space::host
