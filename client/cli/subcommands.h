// The subcommands, each beside its help in the file named for its group.
#pragma once

#include "client/cli/invocation.h"

namespace glovebox::cli {

extern const Subcommand kStatus, kDoctor, kList;                // daemon_commands.cc
extern const Subcommand kImageAdd, kImageCheck, kImagePrepare;  // image_commands.cc
extern const Subcommand kProvision, kSeal, kSnapshotExport,
    kSnapshotImport;  // provision_commands.cc
extern const Subcommand kCreate, kFingerprint, kExec, kCancel, kClose, kRun;  // session_commands.cc
extern const Subcommand kRead, kWrite, kGrep, kGlob;                          // file_commands.cc
extern const Subcommand kDiff, kApply, kVerify;                               // patch_commands.cc
extern const Subcommand kArtifacts, kExtract;  // artifact_commands.cc
// workspace_commands.cc
extern const Subcommand kCheckpointSave, kCheckpointList, kCheckpointRestore, kFork, kCopy;
extern const Subcommand kJob, kBudget, kRenew, kFinish;          // job_commands.cc
extern const Subcommand kAuditExport, kAuditShow, kAuditVerify;  // audit_commands.cc
extern const Subcommand kWorkerStart, kWorkerPreload, kWorkerList,
    kWorkerStop;  // worker_commands.cc

// --audit, for the subcommands that end a session or a job.
class AuditFlag {
 public:
  explicit AuditFlag(Invocation& in);
  bool given() const { return !path_.empty(); }
  // Finds a bad path while nothing is lost yet.
  absl::Status Check() const;
  // Returns the log's head.
  absl::StatusOr<std::string> Save(client::Client& client, const std::string& task_id,
                                   const std::string& session_id) const;

 private:
  std::string path_;
};

// Parses a command line that names a job by a session, by --task-id or not at all.
struct JobName {
  std::string task_id;
  std::string session_id;
};
absl::StatusOr<JobName> ParseJobName(Invocation& in);

template <typename Request>
absl::StatusOr<Request> ParseJob(Invocation& in) {
  GB_ASSIGN_OR_RETURN(const JobName name, ParseJobName(in));
  Request request;
  request.set_task_id(name.task_id);
  request.set_session_id(name.session_id);
  return request;
}

// Whether a file could be written at `path`. Asked first, so that no work is lost to a typing
// error.
absl::Status CheckWritable(const std::string& path);

// Says on stderr what a patch leaves out.
void NoteLeftOut(const v1::GetDiffResponse& diff);

// Opens a file that the user named; "-" is stdin.
absl::StatusOr<Fd> OpenInput(const std::string& path);

}  // namespace glovebox::cli
