#include "model/template_names.h"

#include <algorithm>

#include "base/crypto.h"

namespace space {
namespace {

constexpr std::string_view kLatest = "latest";
constexpr size_t kLongestPart = 128;

bool IsPart(std::string_view part) {
  return !part.empty() && part.size() <= kLongestPart && !part.starts_with('.') &&
         part.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") ==
             std::string_view::npos;
}

}  // namespace

Result<std::string> ParseTemplateName(std::string_view text) {
  std::vector<std::string_view> parts = Split(text, ':');
  if (parts.size() == 1) parts.push_back(kLatest);
  if (parts.size() == 2 && std::ranges::all_of(parts, IsPart))
    return StrCat(parts[0], ':', parts[1]);
  return MakeError(ErrorKind::kSchema, Quote(text), " is not NAME or NAME:TAG, each up to ",
                   kLongestPart, " lower-case letters, digits, '-', '_' and, after the first, '.'")
      .With("field", "name");
}

std::string CanonicalName(std::string_view name_and_tag) {
  const std::string_view name = NameIn(name_and_tag);
  const bool is_latest = name == name_and_tag || TagIn(name_and_tag) == "default";
  return is_latest ? StrCat(name, ':', kLatest) : std::string(name_and_tag);
}

std::string_view NameIn(std::string_view reference) {
  return reference.substr(0, reference.find_first_of(":@"));
}

std::string_view TagIn(std::string_view reference) {
  reference.remove_prefix(NameIn(reference).size());
  return reference.starts_with(':') ? reference.substr(1) : std::string_view();
}

std::string DigestOf(const SavedTemplate& saved) {
  return saved.manifest.empty() ? saved.template_digest : "sha256:" + ToHex(Sha256(saved.manifest));
}

bool MatchesDigest(std::string_view digest, std::string_view given) {
  constexpr size_t kShortest = std::string_view("sha256:").size() + 12;
  return given.size() >= kShortest && digest.starts_with(given);
}

}  // namespace space
