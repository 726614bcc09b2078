#include "api/e2b/build_steps.h"

#include <algorithm>

#include "api/e2b/names.h"
#include "api/request/request_fields.h"
#include "base/object_reader.h"
#include "runtime/builtin_templates.h"

namespace space::api::e2b {
namespace {

constexpr size_t kMaxSteps = 200;
constexpr size_t kMaxCommandBytes = 32 * kKiB;
constexpr std::string_view kNameCharacters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";

// It needs no tool but a shell and coreutils, as images differ in how they add users.
constexpr std::string_view kAddUser =
    "grep -qs \"^$0:\" /etc/passwd && exit; id=1000; "
    "while grep -qs \"^[^:]*:[^:]*:$id:\" /etc/passwd /etc/group; do id=$((id + 1)); done; "
    "mkdir -p \"/home/$0\" /etc/sudoers.d && chown $id:$id \"/home/$0\" && "
    "echo \"$0:*:$id:$id::/home/$0:$(command -v bash || echo /bin/sh)\" >>/etc/passwd && "
    "{ grep -qs \"^$0:\" /etc/group || echo \"$0:x:$id:\" >>/etc/group; } && "
    "echo \"$0 ALL=(ALL:ALL) NOPASSWD: ALL\" >\"/etc/sudoers.d/$0\"";

std::vector<std::string> InShell(const std::string& command) {
  return {"/bin/sh", "-c", "exec $(command -v bash || echo sh) -c \"$0\"", command};
}

std::string ToList(const std::vector<std::string>& words) {
  return ToJson(json::array(words.begin(), words.end()));
}

std::string Escaped(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char c : text) {
    if (special.find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

// A path that a Dockerfile takes as it is.
std::string Literal(std::string_view path) { return Escaped(path, "\\\"'$"); }

bool HasLineBreak(std::string_view text) {
  return text.find_first_of("\r\n") != std::string_view::npos;
}

// NAME or NAME:GROUP.
bool IsOwner(std::string_view text) {
  const std::vector<std::string_view> parts = Split(text, ':');
  return parts.size() <= 2 && std::ranges::all_of(parts, [](std::string_view part) {
           return IsMadeOf(part, kNameCharacters) && !part.starts_with('-') &&
                  !part.starts_with('.');
         });
}

Error Wrong(std::string_view problem) { return MakeError(ErrorKind::kInvalid, problem); }

class Writer {
 public:
  explicit Writer(image::BuildSpec* spec) : spec_(spec) {}

  void Begin(int64_t number, std::string text) { label_ = {number, std::move(text)}; }
  void Add(const auto&... parts) {
    spec_->dockerfile_text += StrCat(parts..., '\n');
    spec_->labels.push_back(label_);
  }

  // Makes it, if it is missing.
  Result<> SetUser(const std::string& user) {
    if (!IsOwner(user)) return Wrong("that is not a user's name");
    const std::string name = user.substr(0, user.find(':'));
    if (name != "root" && !IsMadeOf(name, "0123456789") && users_.insert(name).second) {
      Add("USER root");
      Add("RUN ", ToList({"/bin/sh", "-c", std::string(kAddUser), name}));
    }
    Add("USER ", user_ = user);
    return Ok();
  }
  // For a template that has it.
  void AssumeUser(std::string name) { users_.insert(std::move(name)); }

  Result<> Step(std::string_view type, std::vector<std::string> args, const std::string& hash) {
    if (type == "ENV") return SetVariables(args);
    if (args.empty() || args.front().empty()) return Wrong("its first argument is missing");
    args.resize(std::max<size_t>(args.size(), 4));
    if (type == "RUN") return Run(args[0], args[1]);
    if (std::ranges::any_of(args, HasLineBreak)) return Wrong("an argument holds a line break");
    if (type == "COPY") return Copy(args, hash);
    if (type == "USER") return SetUser(args[0]);
    if (type != "WORKDIR") return Wrong("the types are RUN, COPY, ENV, WORKDIR and USER");
    Add("WORKDIR \"", Escaped(args[0], "\\\"$"), '"');
    return Ok();
  }

 private:
  Result<> Run(const std::string& command, const std::string& user) {
    const bool switches = !user.empty() && user != user_;
    if (switches && !IsOwner(user)) return Wrong("that is not a user's name");
    if (switches) Add("USER ", user);
    Add("RUN ", ToList(InShell(command)));
    if (switches) Add("USER ", user_);
    return Ok();
  }

  // A value may name other variables. One of several lines cannot be written in a Dockerfile, so it
  // goes beside it, and is taken as it is.
  Result<> SetVariables(const std::vector<std::string>& args) {
    if (args.empty() || args.size() % 2 != 0) return Wrong("it needs pairs of names and values");
    std::string pairs;
    for (size_t at = 0; at < args.size(); at += 2) {
      if (!policy::IsVariableName(args[at]))
        return Wrong(StrCat(Quote(args[at]), " is not a name"));
      std::string value = Escaped(args[at + 1], "\\\"");
      if (HasLineBreak(value)) {
        const std::string name = StrCat("SPACE_VALUE_", spec_->arguments.size());
        spec_->arguments[name] = args[at + 1];
        Add("ARG ", name);
        value = '$' + name;
      }
      pairs += StrCat(' ', args[at], "=\"", value, '"');
    }
    Add("ENV", pairs);
    return Ok();
  }

  // The client has already applied the pattern, so copy all it sent of the pattern's folder.
  Result<> Copy(const std::vector<std::string>& args, const std::string& hash) {
    std::string source = args[0];
    std::string destination = args[1];
    const std::string owner = args[2].empty() ? user_ : args[2];
    const std::string& mode = args[3];
    if (!IsFilesHash(hash) || destination.empty())
      return Wrong("it needs a destination and a filesHash");
    if (!IsOwner(owner)) return Wrong("that is not a user's name");
    if (!mode.empty() && !IsMadeOf(mode, "01234567")) return Wrong("the mode is not octal");
    if (const size_t pattern = source.find_first_of("*?[{"); pattern != std::string::npos) {
      source.resize(source.rfind('/', pattern) + 1);
      if (!destination.ends_with('/')) destination += '/';
    }
    if (std::ranges::count(spec_->inputs, hash, &image::BuildInput::folder) == 0)
      spec_->inputs.push_back({.folder = hash});
    Add("COPY --chown=", owner, mode.empty() ? "" : " --chmod=", mode, ' ',
        ToList({StrCat(hash, '/', Literal(source)), Literal(destination)}));
    return Ok();
  }

  image::BuildSpec* spec_;
  image::StepLabel label_;
  std::string user_;
  std::set<std::string> users_;
};

void ReadOrigin(ObjectReader& fields, image::BuildSpec& spec) {
  spec.image = fields.Text("fromImage", image::kMaxReferenceBytes).value_or("");
  spec.parent = WithoutDefaultTag(fields.Text("fromTemplate", 512).value_or(""));
  if (spec.image.empty() == spec.parent.empty())
    fields.Reject("fromImage", "give either this or fromTemplate");
  // What the SDKs start from when they are told nothing.
  if (spec.image == "e2bdev/base" || spec.image == "e2bdev/base:latest") {
    spec.image.clear();
    spec.parent = runtime::kBaseTemplate;
  }
  if (fields.Raw("fromImageRegistry") == nullptr) return;
  ObjectReader login = fields.Object("fromImageRegistry");
  if (login.Text("type", kMaxNameBytes) != "registry") {
    login.Reject("type", "must be 'registry'; give a cloud registry's token as the password",
                 ErrorKind::kUnsupported);
  }
  spec.logins.push_back({std::string(image::RegistryOf(spec.image)),
                         login.Text(login.Need("username"), 256).value_or(""),
                         login.Text(login.Need("password"), 8 * kKiB).value_or("")});
}

std::optional<Startup> ReadStartup(ObjectReader& fields) {
  const std::string start = fields.Text("startCmd", kMaxCommandBytes).value_or("");
  const std::string ready = fields.Text("readyCmd", kMaxCommandBytes).value_or("");
  if (start.empty() && ready.empty()) return std::nullopt;
  return Startup{.command = start.empty() ? std::vector<std::string>() : InShell(start),
                 .ready_check = InShell(ready.empty() ? "sleep 20" : ready)};
}

}  // namespace

bool IsFilesHash(std::string_view hash) {
  return hash.size() <= kMaxNameBytes && IsMadeOf(hash, kNameCharacters) && !hash.starts_with('.');
}

Result<image::BuildSpec> ParseBuild(const json::object& body, std::string_view nonce) {
  image::BuildSpec spec{.source = image::BuildSpec::Source::kDockerfile};
  ObjectReader fields(body);
  ReadOrigin(fields, spec);
  spec.no_cache = spec.pull = fields.Bool("force").value_or(false);
  spec.startup = ReadStartup(fields);

  Writer writer(&spec);
  writer.Begin(0, "the base");
  writer.Add("FROM ", spec.image.empty() ? "scratch" : spec.image);
  if (spec.parent == runtime::kBaseTemplate) writer.AssumeUser("user");
  TRY(writer.SetUser("user"));
  writer.Add("WORKDIR /home/user");
  for (int64_t number = 0; ObjectReader & step : fields.ObjectList("steps", kMaxSteps)) {
    const std::string type = step.Text(step.Need("type"), kMaxNameBytes).value_or("");
    const auto args =
        step.TextList("args", 1024, kMaxCommandBytes).value_or(std::vector<std::string>());
    const std::string hash = step.Text("filesHash", kMaxNameBytes).value_or("");
    for (const char* for_the_client : {"forceUpload", "resolveSymlinks", "gzip"})
      step.Raw(for_the_client);
    const std::string label = StrCat("step ", ++number, ", ", Printable(type), ' ',
                                     Quote(args.empty() ? "" : args.front()));
    writer.Begin(number, label);
    if (step.Bool("force").value_or(false)) writer.Add("ARG SPACE_FORCED=", nonce);
    if (const Result<> written = writer.Step(type, args, hash); !written)
      return written.error().In(label);
  }
  TRY(fields.Finish());
  if (!spec.image.empty()) TRY(image::CheckImageReference(spec.image));
  return spec;
}

}  // namespace space::api::e2b
