// What tools do with the bytes that a guest gives them.
#pragma once

#include "base/json.h"
#include "base/units.h"

namespace space::api::mcp {

// Of a guest's text in one result.
inline constexpr size_t kMaxTextBytes = 24 * kKiB;
// Of all the images in one result.
inline constexpr size_t kMaxImageBytes = 3 * kMiB;
inline constexpr size_t kMaxImages = 8;

// As much of the start as fits in `limit` and does not end inside a character of UTF-8.
std::string_view StartOf(std::string_view text, size_t limit);

// Keeps the start and the end of a text of any length, within kMaxTextBytes.
class Excerpt {
 public:
  void Append(std::string_view piece);

  uint64_t size() const { return size_; }
  bool is_cut() const { return size_ > kMaxTextBytes; }
  // If it is cut, a line in the gap says by how much, and then `remedy`.
  std::string ToString(std::string_view remedy) const;

 private:
  std::string start_;
  std::string end_;
  uint64_t size_ = 0;
};

// The media type of a PNG, JPEG, GIF or WebP file, by its first bytes. Otherwise empty.
std::string_view ImageTypeOf(std::string_view bytes);
json::object ImageBlock(std::string_view bytes);

struct Edit {
  std::string old_text;
  std::string new_text;
  bool all = false;  // Otherwise `old_text` must occur exactly once.
};
// Returns how many places it changed. After a failure, `text` is as it was.
Result<size_t> ApplyEdit(const Edit& edit, size_t max_bytes, std::string* text);

// Reads the events that the code interpreter sends about one cell, a line of JSON each.
class CellReader {
 public:
  static constexpr size_t kMaxEventBytes = 8 * kMiB;

  // Returns the text that this piece adds to the cell's output.
  std::string Feed(std::string_view piece);

  bool ended() const { return ended_; }
  bool raised() const { return raised_; }
  json::array TakeImages() { return std::move(images_); }

 private:
  std::string Read(const json::object& event);
  std::string ReadImage(const std::string& base64);

  std::string line_;
  bool skipping_ = false;
  bool ended_ = false;
  bool raised_ = false;
  json::array images_;
  size_t image_bytes_ = 0;
};

}  // namespace space::api::mcp
