// Turns what a builder prints into lines that are safe to store and show.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"

namespace space::image {

// Colours are dropped, and other control characters escaped. Of a line that was drawn over, as by a
// progress bar, the last form is kept.
class LogLines {
 public:
  static constexpr size_t kLineBytes = 4096;  // A longer one is broken.
  // Beyond either, one more line says that the rest is left out.
  static constexpr size_t kMaxLines = 50'000;
  static constexpr size_t kMaxBytes = 8 * kMiB;

  // The lines that `output` completes.
  std::vector<std::string> Add(std::string_view output);
  // The unfinished line, if any.
  std::vector<std::string> Flush();

 private:
  enum class Escape : uint8_t { kNone, kBegun, kSequence };

  bool IsPartOfEscape(char c);
  void EndLine(std::vector<std::string>* lines);

  std::string line_;
  Escape escape_ = Escape::kNone;
  bool returned_ = false;
  size_t lines_ = 0;
  size_t bytes_ = 0;
  bool full_ = false;
};

}  // namespace space::image
