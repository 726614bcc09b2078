#include "cli/commands/network_report.h"

#include <algorithm>

#include "policy/destination.h"
#include "policy/lookups.h"
#include "policy/refused_certificate.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

constexpr size_t kMostNamed = 5;

std::string Padded(std::string text, size_t width) {
  text.resize(std::max(text.size(), width), ' ');
  return text;
}

// So that a guest's text cannot pass for the fields that follow it.
std::string OneWord(std::string_view text) {
  const std::vector<std::string_view> pieces = Split(text, ' ');
  return Join({pieces.begin(), pieces.end()}, "%20");
}

std::string HostAndPort(const std::string& host, int64_t port) {
  const std::string bracketed = host.find(':') == std::string::npos ? host : StrCat('[', host, ']');
  return port == 0 ? bracketed : StrCat(bracketed, ':', port);
}

// What --allow would take to let it through. Nothing unless it is one plain name or address.
std::optional<std::string> Wanted(const json::object& entry) {
  const std::string host = StringAt(entry, "host");
  const int64_t port = IntAt(entry, "port");
  if (policy::Address::Parse(host)) return HostAndPort(host, port);
  if (!policy::ParseName(host) || policy::IsReverseName(host)) return std::nullopt;
  return HostAndPort(host, port == 80 || port == 443 ? 0 : port);
}

}  // namespace

std::string DescribeEntry(const json::object& entry) {
  constexpr size_t kToSeconds = std::string_view("2000-01-01T00:00:00").size();
  const std::string place = HostAndPort(OneWord(StringAt(entry, "host")), IntAt(entry, "port"));
  std::vector<std::string> words = {StringAt(entry, "time").substr(0, kToSeconds) + 'Z',
                                    Padded(StringAt(entry, "action"), 5),
                                    Padded(StringAt(entry, "protocol"), 5), place};
  for (const char* key : {"method", "path"}) {
    if (const std::string text = StringAt(entry, key); !text.empty())
      words.push_back(OneWord(text));
  }
  if (const int64_t status = IntAt(entry, "status")) words.push_back(StrCat(status));
  words.push_back("rule=" + StringAt(entry, "rule"));
  for (const std::string& secret : StringsAt(entry, "secrets")) words.push_back("secret=" + secret);
  for (const auto& [label, key] :
       {std::pair("sent=", "bytes_sent"), {"received=", "bytes_received"}}) {
    if (const int64_t bytes = IntAt(entry, key)) words.push_back(StrCat(label, bytes));
  }
  if (const int64_t count = IntAt(entry, "count"); count != 1)
    words.push_back(StrCat("count=", count));
  for (const char* key : {"error", "note"}) {
    if (const std::string text = StringAt(entry, key); !text.empty())
      words.push_back(StrCat(key, '=', text));
  }
  return Printable(Join(words, " "));
}

std::string DescribeUnswapped(const json::array& entries) {
  for (const json::value& item : entries) {
    const json::object& entry = item.get_object();
    if (const std::string note = StringAt(entry, "note"); note.starts_with("the placeholder "))
      return Printable(StrCat(OneWord(StringAt(entry, "host")), ": ", note));
  }
  return "";
}

std::string DescribeDenials(const json::array& entries) {
  std::vector<std::string> blocked;
  std::vector<std::string> options;
  bool more = false;
  for (const json::value& item : entries) {
    const json::object& entry = item.get_object();
    const auto wanted = StringAt(entry, "action") == "deny" ? Wanted(entry) : std::nullopt;
    if (!wanted) continue;
    // If another rule refused it, --allow would not help.
    const std::string rule = StringAt(entry, "rule");
    const std::string label = rule == "default" ? *wanted : StrCat(*wanted, " (rule ", rule, ')');
    if (std::ranges::count(blocked, label) > 0) continue;
    more = blocked.size() == kMostNamed;
    if (more) break;
    blocked.push_back(label);
    if (rule == "default") options.push_back("--allow " + term::ShellQuote(*wanted));
  }
  if (blocked.empty()) return "";
  const std::string remedy = options.empty() ? "see `space net log`" : "add " + Join(options, " ");
  return Printable(StrCat("the network policy blocked ", Join(blocked, ", "),
                          more ? " and more" : "", "; ", remedy,
                          more && !options.empty() ? ", or see `space net suggest`" : ""));
}

std::string DescribeRefusedCertificates(const json::array& entries) {
  std::vector<std::string> hosts;
  bool more = false;
  for (const json::value& item : entries) {
    const json::object& entry = item.get_object();
    if (StringAt(entry, "protocol") != "tls" ||
        StringAt(entry, "error").find(policy::kRefusedCertificate) == std::string::npos)
      continue;
    const std::optional<std::string> host = Wanted(entry);
    if (!host || std::ranges::count(hosts, *host) > 0) continue;
    more = hosts.size() == kMostNamed;
    if (more) break;
    hosts.push_back(*host);
  }
  if (hosts.empty()) return "";
  return Printable(StrCat("a client seems to have ", policy::kRefusedCertificate, " for ",
                          Join(hosts, ", "), more ? " and more" : "", "; ", policy::kTrustRemedy));
}

}  // namespace space::cli
