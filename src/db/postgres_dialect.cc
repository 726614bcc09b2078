#include "db/postgres_dialect.h"

#include <cctype>

namespace space::db {
namespace {

// An escape is these two bytes, a third from kThird to kThird + 3, and a fourth.
constexpr std::string_view kEscape = "\xF4\x8F";
constexpr uint8_t kThird = 0xB8;

bool StartsWithEscape(std::string_view text) {
  return text.size() >= 4 && text.starts_with(kEscape) &&
         (static_cast<uint8_t>(text[2]) & 0xFC) == kThird;
}

// The length of the character that `text` starts with, or 0 if that cannot be stored as it is.
size_t StorableLength(std::string_view text) {
  const auto first = static_cast<uint8_t>(text[0]);
  if (first < 0x80) return first == 0 ? 0 : 1;
  if (first < 0xC2 || first > 0xF4 || StartsWithEscape(text)) return 0;
  const size_t length = first < 0xE0 ? 2 : first < 0xF0 ? 3 : 4;
  if (text.size() < length) return 0;
  uint32_t code = first & (0x7FU >> length);
  for (const char each : text.substr(1, length - 1)) {
    if ((static_cast<uint8_t>(each) & 0xC0) != 0x80) return 0;
    code = code << 6 | (static_cast<uint8_t>(each) & 0x3F);
  }
  const uint32_t least = length == 2 ? 0x80 : length == 3 ? 0x800 : 0x10000;
  return code >= least && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF) ? length : 0;
}

void ReplaceWord(std::string_view word, std::string_view with, std::string* sql) {
  const auto in_word = [sql](size_t at) {
    return at < sql->size() &&
           (std::isalnum(static_cast<unsigned char>((*sql)[at])) != 0 || (*sql)[at] == '_');
  };
  for (size_t at = 0; (at = sql->find(word, at)) != std::string::npos;) {
    const bool alone = (at == 0 || !in_word(at - 1)) && !in_word(at + word.size());
    if (alone) sql->replace(at, word.size(), with);
    at += alone ? with.size() : word.size();
  }
}

}  // namespace

std::string ToPostgres(const Statement& statement) {
  std::string sql = statement.sql;
  if (sql.find("CREATE TABLE") != std::string::npos || sql.find("ALTER TABLE") != std::string::npos)
    ReplaceWord("TEXT", "TEXT COLLATE \"C\"", &sql);
  ReplaceWord(kDatabaseNow, "CAST(EXTRACT(EPOCH FROM statement_timestamp()) * 1000000 AS BIGINT)",
              &sql);
  if (statement.guard.empty()) return sql;
  return StrCat("WITH guard AS (", sql, ") SELECT 1 / COUNT(*) FROM guard");
}

std::string EscapeText(std::string_view bytes) {
  std::string stored;
  stored.reserve(bytes.size());
  while (!bytes.empty()) {
    const size_t length = StorableLength(bytes);
    if (length == 0) {
      const auto byte = static_cast<uint8_t>(bytes[0]);
      stored += StrCat(kEscape, static_cast<char>(kThird | byte >> 6),
                       static_cast<char>(0x80 | (byte & 0x3F)));
    }
    stored += bytes.substr(0, length);
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return stored;
}

std::string UnescapeText(std::string_view stored) {
  std::string bytes;
  for (size_t at = 0; (at = stored.find(kEscape)) != std::string_view::npos;) {
    bytes += stored.substr(0, at);
    stored.remove_prefix(at);
    const bool escaped = StartsWithEscape(stored);
    bytes += escaped ? static_cast<char>((stored[2] & 0x03) << 6 | (stored[3] & 0x3F)) : stored[0];
    stored.remove_prefix(escaped ? 4 : 1);
  }
  bytes += stored;
  return bytes;
}

}  // namespace space::db
