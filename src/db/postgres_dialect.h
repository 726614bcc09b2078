// What makes PostgreSQL keep the contract of Database: pure rewriting of statements and of text.
#pragma once

#include <string>
#include <string_view>

#include "db/database.h"

namespace space::db {

// New TEXT columns sort by their bytes, whatever the database's locale. kDatabaseNow is spelled
// out. A guard that finds no row divides by zero.
std::string ToPostgres(const Statement& statement);

// PostgreSQL's text holds neither NUL nor invalid UTF-8. Such a byte B is stored as the private
// character U+10FE00 + B, and so is each byte of a character in that range.
std::string EscapeText(std::string_view bytes);
std::string UnescapeText(std::string_view stored);

}  // namespace space::db
