#include "gateway/secrets/redactor.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "base/crypto.h"
#include "base/json.h"
#include "http/form.h"

namespace space::gateway {
namespace {

constexpr size_t kShortestPattern = 8;
constexpr char kMask = '*';

bool IsControl(unsigned char c) { return c < ' '; }

// The base64 digits that depend on `text` alone, if it starts `before` bytes into a group of three.
std::string OwnDigits(std::string_view text, size_t before) {
  const size_t first = (before * 8 + 5) / 6;
  const size_t end = (before + text.size()) * 8 / 6;
  return ToBase64(StrCat(std::string(before, ' '), text)).substr(first, end - first);
}

void AddSpellings(const std::string& text, std::set<std::string>& into) {
  // Feed releases data at each control character, so each line needs a pattern of its own.
  std::string lines = text;
  std::ranges::replace_if(lines, IsControl, '\n');
  for (const std::string_view line : Split(lines, '\n')) {
    if (line == text) into.emplace(line);
    if (Trim(line).size() >= kShortestPattern) into.emplace(Trim(line));
  }
  into.insert({http::PercentEncode(text), http::PercentEncode(text, kPathMarks)});
  const std::string quoted = ToJson(json::value(text));
  std::string slashes_escaped;
  for (const char c : *into.insert(quoted.substr(1, quoted.size() - 2)).first)
    slashes_escaped += c == '/' ? "\\/" : std::string(1, c);
  into.insert(slashes_escaped);
  // Base64 spells the text in three ways, depending on its offset in the encoded data.
  for (size_t before = 0; before < 3; ++before) {
    std::string digits = OwnDigits(text, before);
    into.insert(digits);
    std::ranges::replace(digits, '+', '-');
    std::ranges::replace(digits, '/', '_');
    into.insert(digits);
  }
}

uint64_t BigEndian(std::string_view bytes) {
  uint64_t number = 0;
  for (const unsigned char byte : bytes) number = number << 8 | byte;
  return number;
}

// The size of a frame's payload, once its header is whole.
std::optional<uint64_t> PayloadSize(Redactor::Framing framing, std::string_view header) {
  if (framing == Redactor::Framing::kGrpc)
    return header.size() == 5 ? std::optional(BigEndian(header.substr(1))) : std::nullopt;
  if (header.size() < 2) return std::nullopt;
  const uint64_t size = header[1] & 0x7f;
  if (size < 126) return size;
  if (header.size() < (size == 126 ? 4U : 10U)) return std::nullopt;
  return BigEndian(header.substr(2));
}

}  // namespace

bool CouldBeAWord(std::string_view secret) {
  return !secret.empty() && secret.size() < 16 &&
         std::ranges::all_of(secret, [](unsigned char c) { return std::isalpha(c) != 0; });
}

Patterns EchoesOf(std::string_view secret) {
  std::set<std::string> spellings;
  AddSpellings(std::string(secret), spellings);
  // If the secret is "Bearer TOKEN", also mask TOKEN alone.
  if (const std::string token(Split(secret, ' ').back()); token.size() >= kShortestPattern &&
                                                          !CouldBeAWord(token) &&
                                                          std::ranges::none_of(secret, IsControl))
    AddSpellings(token, spellings);
  return {spellings.begin(), spellings.end()};
}

std::optional<std::string> Unmask(std::string value, std::string_view secret) {
  const size_t start = value.find(kMask);
  if (start == std::string::npos || secret.empty()) return std::nullopt;
  const size_t size = std::min(value.find_first_not_of(kMask, start), value.size()) - start;
  if (size == secret.size()) return value.replace(start, size, secret);
  const size_t token = value.find(' ') + 1;  // After the scheme, if there is one.
  // The secret's own digits start 0, 2 or 3 places into a group of four.
  const std::string digits = OwnDigits(secret, std::max<size_t>((start - token) % 4, 1) - 1);
  if (size != digits.size()) return std::nullopt;
  value.replace(start, size, digits);
  // The digits on either side also hold bits of the secret. If the guest changed those, a host that
  // echoes what it decoded would return almost the secret, which no pattern masks. So check them.
  std::string padded = value.substr(token);
  padded.append((4 - padded.size() % 4) % 4, '=');
  if (FromBase64(padded).value_or("").find(secret) == std::string::npos) return std::nullopt;
  return value;
}

void Redactor::Add(std::shared_ptr<const Patterns> patterns) {
  for (const std::string& pattern : *patterns) longest_ = std::max(longest_, pattern.size());
  patterns_.push_back(std::move(patterns));
}

Redactor Redactor::Fresh() const {
  Redactor fresh;
  for (const auto& patterns : patterns_) fresh.Add(patterns);
  return fresh;
}

void Redactor::Mask(http::Fields& fields) {
  if (!active()) return;
  for (auto& [name, value] : fields) {
    Mask(name);
    Mask(value);
  }
}

void Redactor::Mask(std::string& text) {
  // Find every match before masking any, because masking one could hide another that overlaps it.
  std::vector<std::pair<char*, size_t>> found;
  char* const end = text.data() + text.size();
  for (const auto& patterns : patterns_) {
    for (const std::string& pattern : *patterns) {
      for (char* at = text.data();
           (at = static_cast<char*>(memmem(at, end - at, pattern.data(), pattern.size())));
           at += pattern.size()) {
        found.emplace_back(at, pattern.size());
      }
    }
  }
  has_masked_ |= !found.empty();
  for (const auto& [at, size] : found) std::memset(at, kMask, size);
}

void Redactor::Follow(std::string_view piece) {
  while (!piece.empty()) {
    size_t step = std::min<uint64_t>(frame_left_, piece.size());
    if (frame_left_ > 0) {
      frame_left_ -= step;
    } else {
      step = 1;
      frame_header_ += piece.front();
      if (const std::optional<uint64_t> size = PayloadSize(framing_, frame_header_)) {
        frame_left_ = *size;
        frame_header_.clear();
      }
    }
    piece.remove_prefix(step);
    since_boundary_ = frame_left_ == 0 && frame_header_.empty() ? 0 : since_boundary_ + step;
  }
}

std::string_view Redactor::Feed(std::string_view piece) {
  if (!active()) return piece;
  buffer_.erase(0, released_);
  buffer_ += piece;
  Mask(buffer_);
  size_t limit = std::min(longest_ - 1, buffer_.size());
  if (framing_ != Framing::kNone) {
    Follow(piece);
    limit = std::min<uint64_t>(limit, since_boundary_);
  }
  size_t held = 0;
  while (held < limit && static_cast<unsigned char>(buffer_[buffer_.size() - 1 - held]) >= ' ')
    ++held;
  released_ = buffer_.size() - held;
  return std::string_view(buffer_).substr(0, released_);
}

std::string_view Redactor::Finish() {
  return std::string_view(buffer_).substr(std::exchange(released_, buffer_.size()));
}

}  // namespace space::gateway
