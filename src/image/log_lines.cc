#include "image/log_lines.h"

#include <utility>

#include "base/strings.h"

namespace space::image {

bool LogLines::IsPartOfEscape(char c) {
  const Escape before = std::exchange(escape_, Escape::kNone);
  if (c == '\x1b') {
    escape_ = Escape::kBegun;
  } else if ((before == Escape::kBegun && c == '[') ||
             (before == Escape::kSequence && c >= ' ' && c < '@')) {
    escape_ = Escape::kSequence;
  }
  return escape_ != Escape::kNone || (before == Escape::kSequence && c >= '@' && c <= '~');
}

void LogLines::EndLine(std::vector<std::string>* lines) {
  std::string text = Printable(std::exchange(line_, {}));
  bytes_ += text.size();
  full_ = ++lines_ > kMaxLines || bytes_ > kMaxBytes;
  lines->push_back(full_ ? "The log is too long, and the rest is left out" : std::move(text));
}

std::vector<std::string> LogLines::Add(std::string_view output) {
  std::vector<std::string> lines;
  for (const char c : output) {
    if (full_) break;
    if (IsPartOfEscape(c)) continue;
    const bool overdraws = std::exchange(returned_, c == '\r');
    if (c == '\n') {
      EndLine(&lines);
    } else if (c != '\r') {
      if (overdraws) line_.clear();
      if (line_.size() >= kLineBytes) EndLine(&lines);
      line_ += c == '\t' ? ' ' : c;
    }
  }
  return lines;
}

std::vector<std::string> LogLines::Flush() { return line_.empty() ? Add("") : Add("\n"); }

}  // namespace space::image
