#include "cli/requests/field_lines.h"

#include <boost/json/parse.hpp>
#include <set>

namespace space::cli {
namespace {

struct Container {
  std::string field;
  bool is_list = false;
  int items = 0;
  std::set<std::string> keys;
};

// The length of the string whose opening quote `text` starts with, with both quotes.
size_t LengthOfString(std::string_view text) {
  size_t end = 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  return end + 1;
}

}  // namespace

// Boost's parser keeps no positions.
Result<FieldLines> FindFields(std::string_view json) {
  FieldLines lines;
  std::vector<Container> open;
  std::string field;
  int line = 1;
  bool starts_field = false;
  for (size_t at = 0, length = 0; at < json.size(); at += length) {
    const char c = json[at];
    length = c == '"' ? LengthOfString(json.substr(at)) : 1;
    if (c == '\n') ++line;
    if (c == ' ' || c == '\t' || c == '\r' || c == '\n') continue;
    if (c == '}' || c == ']') {
      open.pop_back();
    } else if (starts_field) {
      Container& outer = open.back();
      if (outer.is_list) {
        field = StrCat(outer.field, '[', outer.items++, ']');
      } else {
        const std::string key(boost::json::parse(json.substr(at, length)).get_string());
        field = StrCat(outer.field, outer.field.empty() ? "" : ".", Printable(key.substr(0, 200)));
        if (!outer.keys.insert(key).second) {
          return MakeError(ErrorKind::kInvalid, "line ", line, ": ", field,
                           ": is already given on line ", lines[field], "; merge the two");
        }
      }
      lines[field] = line;
    }
    if (c == '{' || c == '[') open.push_back({field, c == '['});
    starts_field = c == '{' || c == '[' || c == ',';
  }
  return lines;
}

int LineOf(const FieldLines& lines, std::string field) {
  while (!lines.contains(field)) {
    const size_t last = field.find_last_of(".[");
    if (last == std::string::npos) return 1;
    field.erase(last);
  }
  return lines.at(field);
}

}  // namespace space::cli
