// What the host can ask of the guest agent. Each request names its op and its reply.
//
// The guest never speaks unasked. Streams are pulled by position, so each has its own flow control
// and can resume on a new connection. A request with `wait_ms` is answered as soon as there is
// something to say, and otherwise with nothing once that time has passed.
//
// Agents live on inside running sandboxes and snapshots: never renumber or reorder anything here.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"

namespace space::wire {

inline constexpr uint32_t kProtocolVersion = 1;
inline constexpr uint32_t kVsockPort = 52;
inline constexpr size_t kNonceBytes = 16;
// The most file or output data in one request or reply.
inline constexpr size_t kChunkBytes = 256 * kKiB;
inline constexpr size_t kMaxListEntries = 10'000;
// The start of the error message for a request that names an unknown account.
inline constexpr std::string_view kNoSuchUser = "the sandbox has no user ";

struct Done {};

// ---- The connection and the guest itself ----

struct Welcome {
  uint32_t version = 0;
};
// Starts a connection: earlier calls are never answered, and open files are abandoned.
struct Hello {
  static constexpr uint8_t kOp = 1;
  using Reply = Welcome;
  uint32_t version = kProtocolVersion;
  std::string nonce;
};

// Gives a cloned VM its own identity.
struct Identify {
  static constexpr uint8_t kOp = 2;
  using Reply = Done;
  std::string entropy;
  int64_t time_micros = 0;
  std::string hostname;
  std::string machine_id;
  std::vector<std::string> env;  // NAME=value, for every command.
  // The VM was already a user's. Otherwise its commands only warmed it up, and are forgotten.
  bool resumed = false;
  std::vector<std::string> yielding;  // The names in `env` that give way to the image's.
};

// The image's defaults. It is sent once after each boot, and never for a built-in image.
struct Configure {
  static constexpr uint8_t kOp = 8;
  using Reply = Done;
  std::vector<std::string> env;  // NAME=value, under the sandbox's own.
  std::string workdir;           // Used instead of the home, except for ~.
  std::string user;              // The default user.
};

struct Stats {
  uint64_t memory_total = 0;
  uint64_t memory_used = 0;
  uint64_t pids_max = 0;
  uint64_t pids = 0;
  uint64_t disk_total = 0;
  uint64_t disk_used = 0;
  uint64_t network_sent = 0;
  uint64_t network_received = 0;
  uint64_t memory_cached = 0;
  uint32_t cpus = 0;
  // Summed over the CPUs, since boot.
  uint64_t busy_ticks = 0;
  uint64_t idle_ticks = 0;
};
struct GetStats {
  static constexpr uint8_t kOp = 3;
  using Reply = Stats;
};

// Writes the guest's file systems out to its disk.
struct Sync {
  static constexpr uint8_t kOp = 4;
  using Reply = Done;
};

enum class Presence : uint8_t { kGone, kEnded, kLive };
struct PresenceReply {
  Presence presence = Presence::kGone;
};
// Of a process or a watch.
struct GetPresence {
  static constexpr uint8_t kOp = 5;
  using Reply = PresenceReply;
  std::string id;
};

// Stops all commands, and holds every later reply back until a Thaw. So once this is answered the
// channel is empty, and can be saved, or replaced by another that carries on with no Hello. A Hello
// drops the held replies, and leaves the commands stopped.
struct Freeze {
  static constexpr uint8_t kOp = 6;
  using Reply = Done;
};
// Also brings the clock up to date. It is harmless in a guest that is not frozen.
struct Thaw {
  static constexpr uint8_t kOp = 7;
  using Reply = Done;
  int64_t time_micros = 0;
};

// ---- Processes ----

struct TerminalSize {
  uint16_t cols = 80;
  uint16_t rows = 24;
};

enum class ExitStatus : uint8_t { kExited, kSignaled, kTimedOut };
struct Exit {
  ExitStatus status = ExitStatus::kExited;
  int32_t code = 0;  // 128 plus the signal, if there was one.
  int32_t signal = 0;
  bool out_of_memory = false;  // The kernel killed the process or a descendant for memory.
  int64_t time_micros = 0;
};

struct ProcessInfo {
  std::string id;
  int32_t pid = 0;
  std::vector<std::string> argv;
  std::string cwd;
  std::string user;
  std::string tag;
  bool terminal = false;
  int64_t started_micros = 0;
  std::optional<Exit> exit;
};
struct ProcessReply {
  ProcessInfo process;
};

struct Spawned {
  int32_t pid = 0;  // 0 from an older agent.
};
inline constexpr std::string_view kStartupTag = "startup";  // Of a template's start command.
// Repeating it with the same id starts nothing.
struct Spawn {
  static constexpr uint8_t kOp = 10;
  using Reply = Spawned;
  std::string id;
  std::vector<std::string> argv;
  std::vector<std::string> env;
  std::string cwd;   // Empty for the user's home.
  std::string user;  // Empty for the default user.
  std::string tag;
  bool open_stdin = false;
  std::optional<TerminalSize> terminal;
  uint64_t timeout_ms = 0;
};

enum class OutputStream : uint8_t { kStdout, kStderr };
struct OutputChunk {
  OutputStream stream = OutputStream::kStdout;
  std::string data;
};
struct Output {
  int32_t pid = 0;
  // Chunks are numbered from 1. If this is past the chunk asked for, those between were dropped.
  uint64_t first = 0;
  std::vector<OutputChunk> chunks;
  std::optional<Exit> exit;  // Set once no output is left.
  uint64_t latest = 0;       // The last chunk that exists so far.
  bool detached = false;     // The reader has had everything, and need not detach itself.
};
// Until `reader` detaches, output that it has not read is kept, even if the process must wait.
struct ReadOutput {
  static constexpr uint8_t kOp = 11;
  using Reply = Output;
  std::string id;
  uint64_t reader = 0;
  uint64_t after = 0;
  uint32_t wait_ms = 0;
  // The last chunk that has reached a client. It is kept for clients that cannot say so themselves.
  uint64_t delivered = 0;
};
struct DetachReader {
  static constexpr uint8_t kOp = 12;
  using Reply = Done;
  std::string id;
  uint64_t reader = 0;
  uint64_t delivered = 0;
};

struct InputAccepted {
  uint32_t bytes = 0;
};
struct WriteInput {
  static constexpr uint8_t kOp = 13;
  using Reply = InputAccepted;
  std::string id;
  std::string data;
  uint32_t wait_ms = 0;
};
struct CloseInput {
  static constexpr uint8_t kOp = 14;
  using Reply = Done;
  std::string id;
};
struct Resize {
  static constexpr uint8_t kOp = 15;
  using Reply = Done;
  std::string id;
  TerminalSize size;
};
// Signals the process group. SIGKILL reaches every descendant, wherever it went.
struct Signal {
  static constexpr uint8_t kOp = 16;
  using Reply = Done;
  std::string id;
  int32_t signal = 0;
};
struct GetProcess {
  static constexpr uint8_t kOp = 17;
  using Reply = ProcessReply;
  std::string id;
};
struct ProcessList {
  std::vector<ProcessInfo> processes;
  bool more = false;
  std::vector<std::vector<std::string>> envs;  // If asked for: the `env` of each one's Spawn.
};
struct ListProcesses {
  static constexpr uint8_t kOp = 18;
  using Reply = ProcessList;
  std::string after;
  uint32_t limit = 0;
  bool include_ended = false;
  bool include_envs = false;
};
struct FoundProcess {
  std::string id;
  bool terminal = false;
  bool ended = false;
  uint64_t delivered = 0;  // The furthest that any reader has reported.
};
// By `tag`, or without one by `pid`. Of several, it is the one that runs or that ended last.
struct FindProcess {
  static constexpr uint8_t kOp = 19;
  using Reply = FoundProcess;
  int32_t pid = 0;
  std::string tag;
};

// ---- Files ----
// Each acts with the rights of `user`. A relative path or ~ starts at that user's home.
// With `privileged`, it may do all that root may, and what it makes is still the user's.

enum class FileType : uint8_t { kFile, kDirectory, kSymlink, kOther };
struct FileEntry {
  std::string path;
  FileType type = FileType::kOther;
  uint64_t size = 0;
  uint32_t mode = 0;
  int64_t modified_micros = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint64_t links = 0;
  std::string symlink_target;
};
// An extended attribute, named without its "user." namespace.
struct Attribute {
  std::string name;
  std::string value;
};
// Facts that need extra system calls. For a link, all but the owner and group are its target's.
struct FileDetail {
  std::string owner;
  std::string group;
  FileType type = FileType::kOther;
  uint32_t mode = 0;
  std::string resolved_target;  // Of a link only.
  std::vector<Attribute> attributes;
};
struct FileReply {
  FileEntry entry;
  FileDetail detail;  // If asked for.
};
struct Stat {
  static constexpr uint8_t kOp = 30;
  using Reply = FileReply;
  std::string user;
  std::string path;
  bool privileged = false;
  bool detailed = false;
};

struct Listing {
  std::vector<FileEntry> entries;
  bool more = false;
  std::vector<FileDetail> details;  // If asked for, one for each entry.
};
// Depth first, in the order of names.
struct List {
  static constexpr uint8_t kOp = 31;
  using Reply = Listing;
  std::string user;
  std::string path;
  uint32_t depth = 1;
  uint64_t skip = 0;
  bool privileged = false;
  bool detailed = false;
};
struct MakeDirectory {
  static constexpr uint8_t kOp = 32;
  using Reply = Done;
  std::string user;
  std::string path;
  bool parents = true;
  uint32_t mode = 0755;
  bool privileged = false;
};
struct Remove {
  static constexpr uint8_t kOp = 33;
  using Reply = Done;
  std::string user;
  std::string path;
  bool recursive = false;
  bool privileged = false;
};
struct Move {
  static constexpr uint8_t kOp = 34;
  using Reply = Done;
  std::string user;
  std::string path;
  std::string new_path;
  bool privileged = false;
  bool parents = false;
};
struct MakeSymlink {
  static constexpr uint8_t kOp = 35;
  using Reply = Done;
  std::string user;
  std::string path;
  std::string target;
};

struct OpenedFile {
  uint64_t handle = 0;
  uint64_t size = 0;
  std::string path;  // Absolute, with its links unresolved.
};
struct OpenToRead {
  static constexpr uint8_t kOp = 36;
  using Reply = OpenedFile;
  std::string user;
  std::string path;
  bool privileged = false;
};
struct FileData {
  std::string data;  // Shorter than asked for only at the end of the file.
};
struct ReadChunk {
  static constexpr uint8_t kOp = 37;
  using Reply = FileData;
  uint64_t handle = 0;
  uint64_t offset = 0;
  uint32_t length = 0;
};
// Unless it appends, the file at `path` is untouched until the handle is committed.
struct OpenToWrite {
  static constexpr uint8_t kOp = 38;
  using Reply = OpenedFile;
  std::string user;
  std::string path;
  bool parents = false;
  bool append = false;
  std::optional<uint32_t> mode;
  bool privileged = false;
  std::vector<Attribute> attributes;  // Not when it appends.
};
// A file that is open to append ignores the offset, so its chunks must come one at a time.
struct WriteChunk {
  static constexpr uint8_t kOp = 39;
  using Reply = Done;
  uint64_t handle = 0;
  uint64_t offset = 0;
  std::string data;
};
struct CloseFile {
  static constexpr uint8_t kOp = 40;
  using Reply = Done;
  uint64_t handle = 0;
  bool commit = false;
};

// ---- Watching files ----

enum class FileEventKind : uint8_t { kCreated, kModified, kRemoved, kRenamed, kChmod };
struct FileEvent {
  FileEventKind kind = FileEventKind::kModified;
  std::string path;
};
// Repeating it with the same id starts nothing.
struct StartWatch {
  static constexpr uint8_t kOp = 50;
  using Reply = Done;
  std::string user;
  std::string path;
  std::string id;
  bool recursive = false;
  bool privileged = false;
};
struct FileEvents {
  uint64_t first = 0;  // Numbered like Output's chunks.
  std::vector<FileEvent> events;
  std::string root;  // What is watched.
};
struct ReadFileEvents {
  static constexpr uint8_t kOp = 51;
  using Reply = FileEvents;
  std::string id;
  uint64_t after = 0;
  uint32_t wait_ms = 0;
};
// For a reader that keeps no position: the events since the last such call. If some were lost, it
// fails with kExhausted, and the next call carries on.
struct TakeFileEvents {
  static constexpr uint8_t kOp = 55;
  using Reply = FileEvents;
  std::string id;
};
struct StopWatch {
  static constexpr uint8_t kOp = 52;
  using Reply = Done;
  std::string id;
};

struct Tracking {
  bool enabled = false;
  int64_t since_micros = 0;
};
// Starts a new record of which files under `roots` change, or stops recording.
struct TrackChanges {
  static constexpr uint8_t kOp = 53;
  using Reply = Tracking;
  std::string user;
  bool enabled = true;
  std::vector<std::string> roots;
  std::vector<std::string> include_globs;
  std::vector<std::string> exclude_globs;
};
struct ChangedFile {
  std::string path;
  std::string root;
  int64_t time_micros = 0;
  uint8_t kinds = 0;  // A bit for each FileEventKind.
};
struct Changes {
  Tracking tracking;
  std::vector<ChangedFile> files;
  uint64_t cursor = 0;
  int64_t retained_since_micros = 0;
  bool overflowed = false;
};
struct ListChanges {
  static constexpr uint8_t kOp = 54;
  using Reply = Changes;
  int64_t since_micros = 0;
  uint64_t cursor = 0;
};

// ---- Connections to the guest's own TCP ports ----
// Bytes are handed over once, not kept by position, so a Hello closes every socket.

// The most data in one request or reply.
inline constexpr size_t kSocketChunkBytes = 64 * kKiB;

struct SocketOpened {
  bool accepted = false;  // False if nothing listens.
};
// Tries 127.0.0.1, ::1 and then the guest's own address. The host chooses the number `socket`, so
// that it can close what it never heard back about. It must close it whatever the reply.
struct OpenSocket {
  static constexpr uint8_t kOp = 60;
  using Reply = SocketOpened;
  uint64_t socket = 0;
  uint16_t port = 0;
  uint32_t wait_ms = 0;
};
struct SocketData {
  std::string data;
  bool ended = false;
};
struct ReadSocket {
  static constexpr uint8_t kOp = 61;
  using Reply = SocketData;
  uint64_t socket = 0;
  uint32_t length = 0;
  uint32_t wait_ms = 0;
};
// Answered once all of it is written, or after `wait_ms` with how much was.
struct WriteSocket {
  static constexpr uint8_t kOp = 62;
  using Reply = InputAccepted;
  uint64_t socket = 0;
  std::string data;
  uint32_t wait_ms = 0;
};
// The program reads to the end, and can still send.
struct ShutdownSocket {
  static constexpr uint8_t kOp = 63;
  using Reply = Done;
  uint64_t socket = 0;
};
// Also fails the calls that wait on it.
struct CloseSocket {
  static constexpr uint8_t kOp = 64;
  using Reply = Done;
  uint64_t socket = 0;
};

}  // namespace space::wire
