// glovebox: the command-line client.
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "backend/base/errors.h"
#include "backend/base/escape.h"
#include "client/cli/subcommands.h"

namespace glovebox::cli {
namespace {

// clang-format off
constexpr std::array kSubcommands = {
    &kRun, &kCreate, &kExec, &kShell, &kCancel, &kMcp, &kTool,
    &kRead, &kWrite, &kEdit, &kGrep, &kGlob, &kLs, &kRm, &kCopy,
    &kProcessStart, &kProcessList, &kProcessOutput, &kProcessSignal, &kProcessWait,
    &kDiff, &kApply, &kVerify, &kArtifacts, &kExtract, &kFingerprint,
    &kCheckpointSave, &kCheckpointList, &kCheckpointRestore, &kFork, &kClose,
    &kProvision, &kSeal, &kSnapshotExport, &kSnapshotImport,
    &kJob, &kBudget, &kRenew, &kFinish, &kAuditExport, &kAuditShow, &kAuditVerify,
    &kList, &kStatus, &kDoctor, &kImageAdd, &kImageCheck, &kImagePrepare,
    &kWorkerStart, &kWorkerPreload, &kWorkerList, &kWorkerStop};
// clang-format on

std::string Overview() {
  std::string text =
      "Glovebox runs untrusted commands on one commit of a repository, and returns an exact "
      "patch.\n\n"
      "Usage: glovebox COMMAND [ARGUMENTS]\n\n";
  for (const Subcommand* subcommand : kSubcommands) {
    absl::StrAppendFormat(&text, "  %-19s %s\n", subcommand->name, subcommand->summary);
  }
  return text + R"(
A whole job:
  id=$(glovebox create --repo .)
  glovebox exec $id -- python3 -m pytest
  glovebox write $id src/app.py < fixed.py
  glovebox diff $id > fix.patch
  glovebox close $id
  glovebox verify --repo . fix.patch

The daemon's address comes from --address or GLOVEBOX_ADDRESS. `glovebox COMMAND --help` has more.
)";
}

int Main(std::vector<std::string> words) {
  if (words.size() > 1 && words[0] == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  for (const Subcommand* subcommand : kSubcommands) {
    const std::vector<std::string> name = absl::StrSplit(subcommand->name, ' ');
    if (words.size() < name.size() || !std::equal(name.begin(), name.end(), words.begin()))
      continue;
    Invocation invocation(*subcommand, {words.begin() + std::ssize(name), words.end()});
    const absl::StatusOr<int> status = subcommand->run(invocation);
    if (status.ok()) return *status;
    const std::string reason = ReasonName(status.status());
    Note(absl::StrCat(status.status().message(), reason.empty() ? "" : " [" + reason + "]"));
    return subcommand->runs_command ? 125 : 1;
  }
  if (words.empty()) {
    WriteAll(STDERR_FILENO, Overview()).IgnoreError();
    return 2;
  }
  if (words[0] == "--version") return Print(GLOVEBOX_VERSION "\n").value_or(1);
  if (words[0] == "help" || words.back() == "--help" || words.back() == "-h")
    return Print(Overview()).value_or(1);
  std::string kin;
  for (const Subcommand* subcommand : kSubcommands) {
    if (absl::StartsWith(subcommand->name, words[0] + " "))
      absl::StrAppend(&kin, kin.empty() ? "`" : ", `", subcommand->name, "`");
  }
  if (!kin.empty()) {
    Note("that is not a whole command; give one of " + kin);
    return 2;
  }
  Note(words[0].starts_with('-')
           ? "flags go after the command's name; `glovebox --help` lists the commands"
           : "there is no command " + Quoted(words[0]) + "; `glovebox --help` lists them");
  return 2;
}

}  // namespace

absl::Status CheckWritable(const std::string& path) {
  std::error_code ignored;
  const std::string folder = std::filesystem::absolute(path, ignored).parent_path();
  const std::string& target = std::filesystem::exists(path, ignored) ? path : folder;
  const bool is_folder = std::filesystem::is_directory(path, ignored);
  if (!is_folder && access(target.c_str(), W_OK) == 0) return absl::OkStatus();
  const int error = is_folder ? EISDIR : errno;
  return SystemError(error, "cannot write to " + Quoted(path));
}

absl::StatusOr<Fd> OpenInput(const std::string& path) {
  if (path == "-") return Fd(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
  return Open(path, O_RDONLY);
}

}  // namespace glovebox::cli

int main(int argc, char** argv) {
  // Were a standard stream closed, the daemon's connection would take its number.
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) return 125;
  }
  // gRPC's own log lines would only repeat, less clearly, the one message that a failure gets.
  setenv("GRPC_VERBOSITY", "NONE", 0);
  return glovebox::cli::Main({argv + 1, argv + argc});
}
