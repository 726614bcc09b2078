#include "db/postgres_connection.h"

#include <libpq-fe.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/crypto.h"
#include "base/lazy_library.h"
#include "db/postgres_dialect.h"

namespace space::db {
namespace {

constexpr const char* kLibpq = "libpq.so.5";
SPACE_LAZY_FUNCTION(kLibpq, PQclear);
SPACE_LAZY_FUNCTION(kLibpq, PQconnectdbParams);
SPACE_LAZY_FUNCTION(kLibpq, PQconninfoFree);
SPACE_LAZY_FUNCTION(kLibpq, PQconninfoParse);
SPACE_LAZY_FUNCTION(kLibpq, PQconsumeInput);
SPACE_LAZY_FUNCTION(kLibpq, PQenterPipelineMode);
SPACE_LAZY_FUNCTION(kLibpq, PQerrorMessage);
SPACE_LAZY_FUNCTION(kLibpq, PQfinish);
SPACE_LAZY_FUNCTION(kLibpq, PQflush);
SPACE_LAZY_FUNCTION(kLibpq, PQftype);
SPACE_LAZY_FUNCTION(kLibpq, PQgetResult);
SPACE_LAZY_FUNCTION(kLibpq, PQgetisnull);
SPACE_LAZY_FUNCTION(kLibpq, PQgetlength);
SPACE_LAZY_FUNCTION(kLibpq, PQgetvalue);
SPACE_LAZY_FUNCTION(kLibpq, PQisBusy);
SPACE_LAZY_FUNCTION(kLibpq, PQnfields);
SPACE_LAZY_FUNCTION(kLibpq, PQntuples);
SPACE_LAZY_FUNCTION(kLibpq, PQparameterStatus);
SPACE_LAZY_FUNCTION(kLibpq, PQpipelineSync);
SPACE_LAZY_FUNCTION(kLibpq, PQresultErrorField);
SPACE_LAZY_FUNCTION(kLibpq, PQresultErrorMessage);
SPACE_LAZY_FUNCTION(kLibpq, PQresultStatus);
SPACE_LAZY_FUNCTION(kLibpq, PQsendPrepare);
SPACE_LAZY_FUNCTION(kLibpq, PQsendQueryParams);
SPACE_LAZY_FUNCTION(kLibpq, PQsendQueryPrepared);
SPACE_LAZY_FUNCTION(kLibpq, PQsetNoticeProcessor);
SPACE_LAZY_FUNCTION(kLibpq, PQsetnonblocking);
SPACE_LAZY_FUNCTION(kLibpq, PQsocket);
SPACE_LAZY_FUNCTION(kLibpq, PQstatus);
SPACE_LAZY_FUNCTION(kLibpq, PQtransactionStatus);

using Answer = PostgresConnection::Answer;
using Ending = PostgresConnection::Ending;

// Numbers from pg_type, which never change.
constexpr Oid kInferred = 0;
constexpr Oid kBool = 16;
constexpr Oid kBigInt = 20;
constexpr Oid kSmallInt = 21;
constexpr Oid kInteger = 23;
constexpr Oid kText = 25;
constexpr Oid kNumeric = 1700;

// These last as long as the transaction. Without the TCP ones, a client that is cut off halfway
// through sending would keep its locks for hours.
constexpr std::string_view kSettings =
    "SELECT set_config('statement_timeout', $1, true), set_config('lock_timeout', $2, true), "
    "set_config('idle_in_transaction_session_timeout', '5s', true), "
    "set_config('tcp_keepalives_idle', '2', true), "
    "set_config('tcp_keepalives_interval', '1', true), "
    "set_config('tcp_user_timeout', '5000', true), "
    "CASE current_setting('synchronous_commit') "
    "WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END";
// A lone read is a transaction by itself, and only a migration could wait for its locks.
constexpr std::string_view kReadSettings =
    "SELECT set_config('statement_timeout', $1, true), set_config('tcp_user_timeout', '5000', "
    "true)";
// For each connection. Further statements are parsed and planned each time.
constexpr size_t kMostPrepared = 256;
constexpr size_t kMostSeen = 4096;

Duration Left(Deadline deadline) {
  return std::chrono::ceil<Duration>(deadline - std::chrono::steady_clock::now());
}

Error Unreachable(const PGconn* connection) {
  const std::string_view message = PQerrorMessage(connection);
  return MakeError(ErrorKind::kUnavailable,
                   "database: ", message.empty() ? "the connection was lost" : "",
                   message.substr(0, message.find('\n')));
}

Result<std::vector<Answer>> Exchange(PGconn* connection, Deadline deadline) {
  if (PQpipelineSync(connection) != 1) return Unreachable(connection);
  std::vector<Answer> answers;
  for (bool between_answers = false;;) {
    const int unsent = PQflush(connection);
    if (unsent < 0) return Unreachable(connection);
    while (PQisBusy(connection) == 0) {
      if (PQstatus(connection) != CONNECTION_OK) return Unreachable(connection);
      Answer answer(PQgetResult(connection), PQclear);
      if (!answer && between_answers) return Unreachable(connection);
      between_answers = !answer;
      if (!answer) continue;
      if (PQresultStatus(answer.get()) == PGRES_PIPELINE_SYNC) return answers;
      answers.push_back(std::move(answer));
    }
    if (Passed(deadline))
      return MakeError(ErrorKind::kUnavailable, "database: no answer came in time");
    // Poll only briefly, since the TLS library may hold bytes that the socket no longer shows.
    pollfd socket{PQsocket(connection), static_cast<int16_t>(POLLIN | (unsent > 0 ? POLLOUT : 0))};
    poll(&socket, 1, static_cast<int>(std::clamp<Duration>(Left(deadline), 1ms, 50ms).count()));
    if (PQconsumeInput(connection) != 1) return Unreachable(connection);
  }
}

SqlValue ReadValue(const PGresult* answer, int row, int column) {
  if (PQgetisnull(answer, row, column) != 0) return {};
  const std::string_view text(PQgetvalue(answer, row, column), PQgetlength(answer, row, column));
  const Oid type = PQftype(answer, column);
  if (type == kBool) return int64_t{text == "t"};
  // A sum is numeric.
  if (type == kBigInt || type == kInteger || type == kSmallInt || type == kNumeric) {
    if (const std::optional<int64_t> number = ParseInt<int64_t>(text)) return *number;
  }
  return UnescapeText(text);
}

Rows ReadRows(const PGresult* answer) {
  Rows rows(PQntuples(answer));
  for (int row = 0; row < std::ssize(rows); ++row) {
    for (int column = 0; column < PQnfields(answer); ++column)
      rows[row].push_back(ReadValue(answer, row, column));
  }
  return rows;
}

bool HasFailed(const Answer& answer) {
  const ExecStatusType status = PQresultStatus(answer.get());
  return status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK;
}

std::string_view FieldOf(const Answer& answer, int field) {
  const char* text = PQresultErrorField(answer.get(), field);
  return text == nullptr ? "" : text;
}

// The server has made itself a standby, or was one. Another connection may find the primary.
constexpr std::string_view kReadOnly = "25006";

// A prepared statement is missing, or is there already: a pooler does not keep track of them.
bool MixesUpStatements(std::string_view state) { return state == "26000" || state == "42P05"; }

// Classifies the server's error. Its details are left out, because they quote values.
PostgresConnection::Attempt Refusal(const Answer& answer, const std::string& guard) {
  const std::string_view state = FieldOf(answer, PG_DIAG_SQLSTATE);
  const std::string_view group = state.substr(0, 2);
  const Error error = MakeError(ErrorKind::kUnavailable, "database: ",
                                state.empty() ? PQresultErrorMessage(answer.get())
                                              : FieldOf(answer, PG_DIAG_MESSAGE_PRIMARY));
  // A pooler gives these when it has lost the server, which may have gone on to commit.
  if (state.empty() || group == "08" || state.starts_with("57P")) return {error, Ending::kLost};
  // A deadlock, a lock that was not had in time, or a failure to serialise.
  if (state == "40P01" || state == "55P03" || state == "40001" || state == kReadOnly ||
      MixesUpStatements(state))
    return {error, Ending::kUndone};
  if (state == "22012" && !guard.empty()) return {GuardError(guard)};
  if (group == "23") return {error.As(ErrorKind::kConflict)};
  if (group == "54") return {error.As(ErrorKind::kTooLarge)};
  // Out of space or of time, or the server's disk has failed.
  if (group == "53" || group == "57" || group == "58") return {error};
  return {error.As(ErrorKind::kInternal)};
}

}  // namespace

Result<std::map<std::string, std::string>> ParsePostgresUrl(const std::string& url) {
  TRY(LoadLibrary(kLibpq));
  const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> options(
      PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
  std::map<std::string, std::string> settings;
  for (const auto* each = options.get(); each != nullptr && each->keyword != nullptr; ++each) {
    if (each->val != nullptr) settings[each->keyword] = each->val;
  }
  // A password with a bare @ or / spills into these, which libpq would quote in its errors.
  const auto spilled = [](const auto& setting) {
    const auto& [name, value] = setting;
    return name == "port"
               ? value.find_first_not_of("0123456789,") != std::string::npos
               : (name == "host" || name == "dbname") && value.find('@', 1) != std::string::npos;
  };
  if (!options || std::ranges::any_of(settings, spilled)) {
    return MakeError(ErrorKind::kInvalid,
                     "the database's URL is malformed; write postgresql://USER@HOST:PORT/NAME, and "
                     "give the password in PGPASSWORD or percent-encoded");
  }
  return settings;
}

PostgresConnection::PostgresConnection(pg_conn* connection) : connection_(connection, PQfinish) {}

Result<std::unique_ptr<PostgresConnection>> PostgresConnection::Open(const std::string& url) {
  TRY(LoadLibrary(kLibpq));
  // The URL overrides what comes before it.
  const std::pair<const char*, const char*> settings[] = {{"fallback_application_name", "space"},
                                                          {"connect_timeout", "2"},
                                                          {"keepalives_idle", "10"},
                                                          {"keepalives_interval", "2"},
                                                          {"tcp_user_timeout", "20000"},
                                                          {"dbname", url.c_str()},
                                                          {"client_encoding", "UTF8"},
                                                          {nullptr, nullptr}};
  std::vector<const char*> names;
  std::vector<const char*> values;
  for (const auto& [name, value] : settings) {
    names.push_back(name);
    values.push_back(value);
  }
  PGconn* const connection = PQconnectdbParams(names.data(), values.data(), 1);
  auto opened = std::make_unique<PostgresConnection>(connection);
  if (PQstatus(connection) != CONNECTION_OK || PQsetnonblocking(connection, 1) != 0 ||
      PQenterPipelineMode(connection) != 1)
    return Unreachable(connection);
  PQsetNoticeProcessor(connection, [](void*, const char*) {}, nullptr);
  const char* reported = PQparameterStatus(connection, "server_encoding");
  const std::string_view encoding = reported == nullptr ? "UTF8" : reported;
  if (encoding != "UTF8" && encoding != "SQL_ASCII") {
    return MakeError(ErrorKind::kUnsupported, "database: its encoding is ", encoding,
                     "; create it with ENCODING 'UTF8'");
  }
  return opened;
}

// A statement is prepared on its second use, which saves most of the server's work for it. It is
// named by its hash, so even a pooler that mixes sessions up cannot run the wrong one.
Result<> PostgresConnection::Queue(const Statement& statement) {
  std::vector<Oid> types;
  std::vector<std::string> texts;
  std::string key = statement.guard.empty() ? "-" : "g";
  for (const SqlValue& value : statement.parameters) {
    const auto* number = std::get_if<int64_t>(&value);
    const auto* text = std::get_if<std::string>(&value);
    types.push_back(number != nullptr ? kBigInt : text != nullptr ? kText : kInferred);
    texts.push_back(number != nullptr ? StrCat(*number) : text != nullptr ? EscapeText(*text) : "");
    key += static_cast<char>('0' + value.index());
  }
  key.append(" ").append(statement.sql);
  std::vector<const char*> values;
  values.reserve(texts.size());
  for (size_t i = 0; i < texts.size(); ++i)
    values.push_back(types[i] == kInferred ? nullptr : texts[i].c_str());

  PGconn* const connection = connection_.get();
  const int count = static_cast<int>(types.size());
  auto name = prepared_.find(key);
  if (seen_.size() >= kMostSeen) seen_.clear();
  if (name == prepared_.end() && prepares_ && prepared_.size() < kMostPrepared &&
      !seen_.insert(std::hash<std::string>()(key)).second) {
    name =
        prepared_.emplace(key, StrCat(ToHex(Sha256(key)).substr(0, 32), '_', spent_names_)).first;
    queued_.push_back(std::move(key));
    if (PQsendPrepare(connection, name->second.c_str(), ToPostgres(statement).c_str(), count,
                      types.data()) != 1)
      return Unreachable(connection);
  }
  queued_.emplace_back();
  const int sent = name == prepared_.end()
                       ? PQsendQueryParams(connection, ToPostgres(statement).c_str(), count,
                                           types.data(), values.data(), nullptr, nullptr, 0)
                       : PQsendQueryPrepared(connection, name->second.c_str(), count, values.data(),
                                             nullptr, nullptr, 0);
  return sent == 1 ? Ok() : Unreachable(connection);
}

Result<std::vector<Answer>> PostgresConnection::Collect(Deadline deadline) {
  const std::vector<std::string> queued = std::exchange(queued_, {});
  TRY_ASSIGN(std::vector<Answer> all, Exchange(connection_.get(), deadline));
  if (all.size() != queued.size()) return Unreachable(connection_.get());
  std::vector<Answer> answers;
  for (size_t i = 0; i < all.size(); ++i) {
    if (queued[i].empty()) {
      answers.push_back(std::move(all[i]));
    } else if (HasFailed(all[i])) {
      // PgBouncer keeps the name even so, and hangs up on a client that prepares it again.
      ++spent_names_;
      prepared_.erase(queued[i]);
      all[i + 1] = std::move(all[i]);  // Its statement was skipped, and this says why.
    }
  }
  return answers;
}

PostgresConnection::Attempt PostgresConnection::Transact(const std::vector<Statement>& statements,
                                                         Deadline deadline, Duration lock_wait) {
  // The server gives up first, so that a slow statement ends in an answer, not in doubt.
  const auto early = [](Duration limit) {
    return StrCat(std::max<int64_t>(limit.count() * 4 / 5, 1));
  };
  const bool lone_read = statements.size() == 1 && OnlyReads(statements[0]);
  const size_t preamble = lone_read ? 1 : 2;
  const Result<> queued = [&]() -> Result<> {
    if (lone_read) {
      TRY(Queue({std::string(kReadSettings), {early(Left(deadline))}}));
    } else {
      TRY(Queue({"BEGIN ISOLATION LEVEL READ COMMITTED"}));
      TRY(Queue({std::string(kSettings), {early(Left(deadline)), early(lock_wait)}}));
    }
    for (const Statement& statement : statements) TRY(Queue(statement));
    return Ok();
  }();
  if (!queued) {
    Abort();
    return {queued.error(), Ending::kUndone};
  }
  const Result<> closed = lone_read ? Ok() : Queue({"COMMIT"});
  const Result<std::vector<Answer>> answers = closed ? Collect(deadline) : closed.error();
  if (!answers) {
    Abort();
    return {answers.error(), Ending::kLost};
  }

  const auto failed = std::ranges::find_if(*answers, HasFailed);
  if (failed == answers->end()) {
    if (!statements.back().guard.empty()) return {Rows()};
    return {ReadRows((*answers)[preamble + statements.size() - 1].get())};
  }
  const size_t place = failed - answers->begin();
  const bool is_ours = place < preamble || place >= preamble + statements.size();
  Attempt refusal = Refusal(*failed, is_ours ? "" : statements[place - preamble].guard);
  if (MixesUpStatements(FieldOf(*failed, PG_DIAG_SQLSTATE))) {
    prepares_ = false;
    prepared_.clear();
  }
  if (refusal.ending == Ending::kLost || FieldOf(*failed, PG_DIAG_SQLSTATE) == kReadOnly ||
      (!lone_read && (!Queue({"ROLLBACK"}) || !Collect(deadline))))
    Abort();
  return refusal;
}

bool PostgresConnection::IsUsable() const {
  if (!connection_ || PQtransactionStatus(connection_.get()) != PQTRANS_IDLE) return false;
  // A pooler keeps the names of failed prepares until the connection ends.
  if (spent_names_ >= kMostSeen) return false;
  // An idle connection becomes readable only when the server closes it.
  pollfd socket{PQsocket(connection_.get()), POLLIN};
  return poll(&socket, 1, 0) == 0;
}

void PostgresConnection::Abort() {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  setsockopt(PQsocket(connection_.get()), SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
  connection_.reset();
}

}  // namespace space::db
