// Requests that move files, which agents of the first release refuse as unsupported. The rules of
// messages.h hold here too.
#pragma once

#include "wire/messages.h"

namespace space::wire {

// A CloseFile that commits, and is answered only once the file is on disk. If writing it out fails,
// the old file stays.
struct CommitFile {
  static constexpr uint8_t kOp = 45;
  using Reply = Done;
  uint64_t handle = 0;
};

struct WholeFile {
  OpenToWrite target;
  std::string data;
};
struct FilesWritten {
  std::vector<std::string> paths;  // As in OpenedFile.
};
// Writes and commits files in order, with one flush for many. It stops, with no error, before the
// first file that fails, that appends, that is for another user than the first, or whose path is or
// leads through that of an earlier one. Older agents refuse it as unsupported.
struct WriteFiles {
  static constexpr uint8_t kOp = 47;
  static constexpr size_t kMaxFiles = 256;
  using Reply = FilesWritten;
  std::vector<WholeFile> files;
};

// A process whose id begins like this is the host's own. Such ids sort before all others, so a
// listing that starts after kAfterOwnProcesses leaves them out.
inline constexpr std::string_view kOwnProcessPrefix = "!";
inline constexpr std::string_view kAfterOwnProcesses = "#";

// Starts the agent's own program as the process `id`, to pack `path` as a tar archive on its
// stdout, or unpack one from its stdin. It exits with 0 and an ArchiveReport on its stderr, or with
// kArchiverFailed and the payload of an error reply.
struct StartArchiver {
  static constexpr uint8_t kOp = 46;
  using Reply = Spawned;
  std::string id;
  std::string user;
  std::string path;
  std::string item;  // See tar::UnpackOptions.
  bool unpacks = false;
  bool privileged = false;
};
struct ArchiveReport {
  uint64_t entries = 0;
  uint64_t skipped = 0;
  std::vector<std::string> skipped_names;
};
inline constexpr int kArchiverFailed = 3;
// As a job's `user`: keep the process's own user, and its working directory for relative paths.
inline constexpr std::string_view kAsStarted = ":";

inline std::vector<std::string> ArchiverCommand(std::string program, const StartArchiver& job) {
  return {std::move(program), job.unpacks ? "unpack" : "pack",    job.user, job.path,
          job.item,           job.privileged ? "privileged" : "-"};
}

}  // namespace space::wire
