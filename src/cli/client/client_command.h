// What the commands that call the API have in common.
#pragma once

#include "cli/client/api_client.h"
#include "cli/grammar/syntax.h"

namespace space::cli {

// Runs `call` against the server, and returns its exit code. See FindEndpoint for the rest.
Result<int> WithServer(const std::string& data_directory, bool may_initialise,
                       const std::function<Async<int>(ApiClient*)>& call);

class ClientCommand : public Command {
 public:
  Result<int> Run(const std::string& data_directory) final;

 protected:
  // Runs first, so that a mistake is reported before a server is started for it.
  virtual Result<> Prepare() { return Ok(); }
  // Whether it may start a server on a data directory that has never had one.
  virtual bool MayInitialise() const { return false; }
  virtual Async<int> Call(ApiClient* client) = 0;

  const std::string& SandboxArgument(Rules rules = {}) {
    return Positional("SANDBOX", "Its name, its id, or the start or end of its id",
                      std::move(rules));
  }
};

struct Columns {
  Words header;
  Words (*row_of)(const json::object& item);
};

// Prints JSON with --json, and otherwise text. The coroutines return the exit code.
struct Output {
  bool json = false;

  void Print(const json::value& whole, std::string_view line) const;
  // Without --json, prints only the reply's `field`.
  Async<int> PrintReply(Async<json::object> call, std::string field = "") const;
  // The whole is fetched from `path`, and only for --json.
  Async<int> PrintResource(ApiClient* client, std::string path, std::string line) const;
  // As a table. `quiet` leaves only the cells of its first column.
  Async<int> PrintList(Async<json::array> listing, Columns columns, bool quiet = false) const;
};

inline constexpr Output kAlwaysJson{.json = true};

void DeclareOutput(Syntax& syntax, Output* output);
void DeclareUser(Syntax& syntax, std::string* user);
void DeclareEnv(Syntax& syntax, Words* env);
void DeclareBootFromDisk(Syntax& syntax, bool* boot_from_disk);

// Prints the listing at `path`.
class ListingCommand final : public ClientCommand {
 public:
  ListingCommand(std::string path, Columns columns)
      : path_(std::move(path)), columns_(std::move(columns)) {}

 private:
  Async<int> Call(ApiClient* client) override {
    return output_.PrintList(client->ListAll(path_, {}), columns_);
  }

  const Output& output_ = Shared(DeclareOutput);
  std::string path_;
  Columns columns_;
};

}  // namespace space::cli
