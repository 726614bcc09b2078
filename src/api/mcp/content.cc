#include "api/mcp/content.h"

#include <algorithm>
#include <cstring>

#include "base/crypto.h"

namespace space::api::mcp {
namespace {

constexpr size_t kHalf = kMaxTextBytes / 2;
constexpr size_t kMostContinuations = 3;

bool Continues(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

// In linear time, which string_view::find does not promise.
size_t Find(std::string_view text, std::string_view wanted, size_t from) {
  const void* found = memmem(text.data() + from, text.size() - from, wanted.data(), wanted.size());
  return found == nullptr ? std::string_view::npos : static_cast<const char*>(found) - text.data();
}

}  // namespace

std::string_view StartOf(std::string_view text, size_t limit) {
  if (text.size() <= limit) return text;
  size_t end = limit;
  while (end > 0 && limit - end < kMostContinuations && Continues(text[end])) --end;
  return text.substr(0, end);
}

void Excerpt::Append(std::string_view piece) {
  size_ += piece.size();
  // One byte more than is shown tells whether the start ends inside a character.
  const size_t taken = std::min(piece.size(), kHalf + 1 - start_.size());
  start_ += piece.substr(0, taken);
  end_ += piece.substr(taken);
  if (end_.size() > kHalf) end_.erase(0, end_.size() - kHalf);
}

std::string Excerpt::ToString(std::string_view remedy) const {
  if (!is_cut()) return start_ + end_;
  const std::string_view start = StartOf(start_, kHalf);
  std::string_view end = end_;
  for (size_t i = 0; i < kMostContinuations && Continues(end.front()); ++i) end.remove_prefix(1);
  return StrCat(start, "\n[", size_ - start.size() - end.size(), " of ", size_,
                " bytes are left out here, from offset ", start.size(), ". ", remedy, "]\n", end);
}

std::string_view ImageTypeOf(std::string_view bytes) {
  if (bytes.starts_with("\x89PNG\r\n\x1a\n")) return "image/png";
  if (bytes.starts_with("\xff\xd8\xff")) return "image/jpeg";
  if (bytes.starts_with("GIF87a") || bytes.starts_with("GIF89a")) return "image/gif";
  if (bytes.size() >= 12 && bytes.starts_with("RIFF") && bytes.substr(8, 4) == "WEBP")
    return "image/webp";
  return "";
}

json::object ImageBlock(std::string_view bytes) {
  return {{"type", "image"}, {"mimeType", ImageTypeOf(bytes)}, {"data", ToBase64(bytes)}};
}

Result<size_t> ApplyEdit(const Edit& edit, size_t max_bytes, std::string* text) {
  constexpr size_t kNone = std::string_view::npos;
  if (edit.old_text.empty()) return MakeError(ErrorKind::kInvalid, "old_text: must not be empty");
  size_t at = Find(*text, edit.old_text, 0);
  if (at == kNone) {
    return MakeError(ErrorKind::kInvalid,
                     "old_text is not in the file; white space and line endings must match too");
  }
  if (!edit.all && Find(*text, edit.old_text, at + 1) != kNone) {
    return MakeError(ErrorKind::kInvalid,
                     "old_text is in the file more than once; give more of what surrounds it, or "
                     "set replace_all");
  }
  std::string edited;
  size_t done = 0;
  size_t count = 0;
  for (; at != kNone && edited.size() <= max_bytes; at = Find(*text, edit.old_text, done)) {
    edited.append(*text, done, at - done).append(edit.new_text);
    done = at + edit.old_text.size();
    ++count;
  }
  edited.append(*text, done);
  if (edited.size() > max_bytes)
    return MakeError(ErrorKind::kTooLarge, "the file would be larger than ", max_bytes, " bytes");
  *text = std::move(edited);
  return count;
}

std::string CellReader::Feed(std::string_view piece) {
  std::string text;
  for (;;) {
    const size_t end = piece.find('\n');
    if (!skipping_) line_ += piece.substr(0, end);
    if (line_.size() > kMaxEventBytes) {
      text += "[A result is too large to return. Write it to a file instead.]\n";
      line_.clear();
      skipping_ = true;
    }
    if (end == std::string_view::npos) return text;
    piece.remove_prefix(end + 1);
    if (std::exchange(skipping_, false)) continue;
    const Result<json::object> event = ParseJsonObject(std::exchange(line_, {}));
    text += event ? Read(*event) : "[A result could not be read. Print it instead.]\n";
  }
}

std::string CellReader::Read(const json::object& event) {
  const std::string type = StringAt(event, "type");
  if (type == "stdout" || type == "stderr") return StringAt(event, "text");
  if (type == "end_of_execution") ended_ = true;
  if (type == "error") {
    raised_ = true;
    return StringAt(event, "traceback") + '\n';
  }
  if (type != "result") return "";
  for (const std::string_view format : {"png", "jpeg"}) {
    if (event.contains(format)) return ReadImage(StringAt(event, format));
  }
  return StringAt(event, "text") + '\n';
}

std::string CellReader::ReadImage(const std::string& base64) {
  const std::string bytes = FromBase64(Trim(base64)).value_or("");
  if (ImageTypeOf(bytes).empty()) return "[An image is left out: it is damaged.]\n";
  if (images_.size() == kMaxImages || image_bytes_ + bytes.size() > kMaxImageBytes) {
    return StrCat("[An image is left out: a call returns up to ", kMaxImages, ", of ",
                  kMaxImageBytes / kMiB, " MiB in all. Show it in another call, or smaller.]\n");
  }
  image_bytes_ += bytes.size();
  images_.push_back(ImageBlock(bytes));
  return StrCat("[Image ", images_.size(), "]\n");
}

}  // namespace space::api::mcp
