// What organisations call their own templates.
#pragma once

#include "model/records.h"

namespace space {

// "NAME:TAG", from that or from "NAME", whose tag is "latest".
Result<std::string> ParseTemplateName(std::string_view text);
// "latest" and "default" are two spellings of one tag. This is the same for both.
std::string CanonicalName(std::string_view name_and_tag);
// Without its tag or digest.
std::string_view NameIn(std::string_view reference);
// Empty if it has none.
std::string_view TagIn(std::string_view reference);

// "sha256:" and hex. It changes with whatever a new sandbox would find inside.
std::string DigestOf(const SavedTemplate& saved);
// Whether `given` is "sha256:" and at least 12 of the digest's first digits.
bool MatchesDigest(std::string_view digest, std::string_view given);

}  // namespace space
