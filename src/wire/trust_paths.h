// Files in a guest that the host writes and the agent reads, or the other way round.
// docs/reference/trust.md says which client needs each.
#pragma once

#include <array>

namespace space::wire {

// The host writes these when it boots a template.
inline constexpr const char* kBundle = "/etc/ssl/certs/ca-certificates.crt";
inline constexpr const char* kRootPem = "/usr/local/share/ca-certificates/space-interception.crt";
inline constexpr const char* kRootDer = "/etc/space-sandbox/root.der";
inline constexpr const char* kNssDatabase = "/etc/space-sandbox/cert9.db";
inline constexpr const char* kPythonHooks = "/etc/space-sandbox/python";
inline constexpr const char* kFirefoxPolicies = "/etc/space-sandbox/firefox-policies.json";

// These name kBundle, unless the image or the sandbox sets them.
inline constexpr std::array kBundleVariables = {"CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
                                                "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
                                                "HEX_CACERTS_PATH",
                                                "HTTPLIB2_CA_CERTS",
                                                "PERL_LWP_SSL_CA_FILE",
                                                "REQUESTS_CA_BUNDLE",
                                                "SSL_CERT_FILE"};

// The agent keeps the sandbox's variables in these, which are in memory.
inline constexpr const char* kLoginProfile = "/run/space/profile.sh";
inline constexpr const char* kLoginPamEnvironment = "/run/space/pam-environment";
inline constexpr const char* kLoginSudoers = "/run/space/sudoers";

}  // namespace space::wire
