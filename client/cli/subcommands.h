// The subcommands, each beside its help in the file named for its group.
#pragma once

#include "client/cli/invocation.h"

namespace glovebox::cli {

extern const Subcommand kStatus, kDoctor, kImageAdd, kList, kFinish;  // daemon_commands.cc
extern const Subcommand kCreate, kExec, kClose, kRun;                 // session_commands.cc
extern const Subcommand kRead, kWrite, kGrep, kGlob;                  // file_commands.cc
extern const Subcommand kDiff, kVerify, kArtifacts;                   // result_commands.cc
extern const Subcommand kWorkerStart, kWorkerPreload, kWorkerList,
    kWorkerStop;  // worker_commands.cc

// The flags that shape a patch.
class DiffFlags {
 public:
  explicit DiffFlags(Invocation& in);
  absl::StatusOr<v1::GetDiffRequest> Request() const;

 private:
  std::vector<std::string> excludes_;
  uint64_t max_bytes_ = 0;
};

// Says on stderr what a patch leaves out.
void NoteLeftOut(const v1::GetDiffResponse& diff);

// Opens a file that the user named; "-" is stdin.
absl::StatusOr<Fd> OpenInput(const std::string& path);

}  // namespace glovebox::cli
