#include "http/multipart.h"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>

#include "base/units.h"
#include "http/message.h"

namespace space::http {
namespace {

using Kind = MultipartParser::Event::Kind;

constexpr size_t kMaxPartHeadBytes = 16 * kKiB;
constexpr size_t kMaxBoundaryBytes = 70;

Error MalformedForm(std::string_view reason) {
  return MakeError(ErrorKind::kInvalid, "malformed multipart body: ", reason);
}

// Takes a quoted string off the front. Browsers send a backslash bare, so it escapes only itself
// and a quote.
Result<std::string> TakeQuoted(std::string_view* text) {
  std::string value;
  for (size_t i = 1; i < text->size(); ++i) {
    const std::string_view rest = text->substr(i);
    if (rest.front() == '"') {
      *text = rest.substr(1);
      return value;
    }
    if (rest.starts_with("\\\\") || rest.starts_with("\\\"")) ++i;
    value += (*text)[i];
  }
  return MalformedForm("a quote is not closed");
}

// Parses the parameters that follow the value in `value; a=b; c="d"`.
Result<Fields> ParseParameters(std::string_view header) {
  Fields parameters;
  for (size_t at = 0; (at = header.find(';')) != std::string_view::npos;) {
    header.remove_prefix(at + 1);
    const size_t equals = header.find_first_of("=;");
    if (equals == std::string_view::npos || header[equals] == ';') continue;
    const std::string name(Trim(header.substr(0, equals)));
    header = Trim(header.substr(equals + 1));
    std::string value(Trim(header.substr(0, header.find(';'))));
    if (header.starts_with('"')) {
      TRY_ASSIGN(value, TakeQuoted(&header));
    }
    parameters.emplace_back(name, std::move(value));
  }
  return parameters;
}

// The HTML standard has forms escape these three, and nothing else.
std::string Unescaped(std::string_view escaped) {
  std::string name(escaped);
  boost::replace_all(name, "%22", "\"");
  boost::replace_all(name, "%0A", "\n");
  boost::replace_all(name, "%0D", "\r");
  return name;
}

}  // namespace

Result<MultipartParser> MultipartParser::For(std::string_view content_type) {
  TRY_ASSIGN(const Fields parameters, ParseParameters(content_type));
  const std::string_view boundary = FindHeader(parameters, "boundary").value_or("");
  if (boundary.empty() || boundary.size() > kMaxBoundaryBytes)
    return MalformedForm(StrCat("its boundary must be 1 to ", kMaxBoundaryBytes, " bytes"));
  MultipartParser parser;
  parser.delimiter_ = StrCat("\r\n--", boundary);
  return parser;
}

void MultipartParser::Feed(std::string_view bytes) {
  buffer_.erase(0, std::exchange(start_, 0));
  buffer_ += bytes;
}

Result<MultipartParser::Event> MultipartParser::Next() {
  if (state_ == State::kHeaders) return ReadHeaders();
  const std::string_view input = unread();
  const size_t found = input.find(delimiter_);
  // The last bytes may be the start of a delimiter.
  const size_t before = found != std::string_view::npos
                            ? found
                            : input.size() - std::min(input.size(), delimiter_.size() - 1);
  start_ += before;
  if (state_ == State::kBody && before > 0)
    return Event{.kind = Kind::kData, .data = input.substr(0, before)};
  if (found == std::string_view::npos) return Event{};
  start_ += delimiter_.size();
  if (std::exchange(state_, State::kHeaders) == State::kBody) return Event{Kind::kPartEnds};
  return ReadHeaders();
}

// The unread input must start just after a delimiter.
Result<MultipartParser::Event> MultipartParser::ReadHeaders() {
  constexpr std::string_view kBlankLine = "\r\n\r\n";
  const std::string_view input = unread().substr(0, kMaxPartHeadBytes);
  if (input.starts_with("--")) return Event{Kind::kDone};
  const size_t end = input.find(kBlankLine);
  if (end == std::string_view::npos) {
    if (input.size() < kMaxPartHeadBytes) return Event{};
    return MalformedForm(StrCat("a part's headers are larger than ", kMaxPartHeadBytes, " bytes"));
  }
  const std::vector<std::string_view> lines = Split(input.substr(0, end), '\n');
  if (!Trim(lines.front()).empty()) return MalformedForm("its boundary occurs inside a part");
  Event event{Kind::kPartBegins};
  for (const std::string_view line : lines) {
    if (!EqualsIgnoringCase(line.substr(0, line.find(':')), "Content-Disposition")) continue;
    TRY_ASSIGN(const Fields parameters, ParseParameters(line));
    event.name = Unescaped(FindHeader(parameters, "name").value_or(""));
    event.filename = Unescaped(FindHeader(parameters, "filename").value_or(""));
  }
  start_ += end + kBlankLine.size();
  state_ = State::kBody;
  return event;
}

}  // namespace space::http
