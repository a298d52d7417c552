// Subcommands that create sessions and close them.
#include <fcntl.h>

#include "absl/strings/str_replace.h"
#include "backend/base/errors.h"
#include "backend/base/escape.h"
#include "client/cli/flags.h"
#include "client/cli/interrupts.h"
#include "client/cli/subcommands.h"

namespace glovebox::cli {
namespace {

absl::StatusOr<int> Create(Invocation& in) {
  CreateFlags flags(in, true);
  std::string request_id;
  in.Text("--request-id", "ID", request_id,
          "Repeating the call with this id gives the same session");
  GB_RETURN_IF_ERROR(in.Parse(0, 0).status());
  return CreateAndPrint(in, !request_id.empty(),
                        [&](client::Client& client) { return flags.Create(client, request_id); });
}

absl::StatusOr<int> Fingerprint(Invocation& in) {
  client::Checkout checkout{.folder = "", .any_commit = true, .note = Note};
  bool full_tree = false;
  std::vector<std::string> excludes;
  in.Required("--repo", "DIR", checkout.folder, "The Git repository (required)");
  in.Text("--rev", "COMMIT", checkout.revision, "A branch, tag or id. Default: HEAD");
  in.Switch("--full-tree", full_tree, "As for create");
  in.List("--exclude", "PATH", excludes, "Leave this file or folder out; may be repeated");
  GB_RETURN_IF_ERROR(in.Parse(0, 0).status());
  GB_ASSIGN_OR_RETURN(const client::SourceFingerprint found,
                      FingerprintOf(checkout, full_tree, excludes));
  return Print(in.json() ? absl::StrCat(R"({"commit":")", found.commit,
                                        R"(","source_fingerprint":")", found.value, "\"}\n")
                         : found.value + "\n");
}

absl::StatusOr<int> Close(Invocation& in) {
  const AuditFlag audit(in);
  GB_ASSIGN_OR_RETURN(const auto arguments, in.ParseWithId(1, 1));
  GB_RETURN_IF_ERROR(audit.Check());
  GB_ASSIGN_OR_RETURN(const auto client, in.Connect());
  GB_ASSIGN_OR_RETURN(const v1::CloseSessionResponse closed,
                      CloseAndSave(*client, arguments[0], audit));
  if (in.json()) return PrintJson(closed);
  return audit.given() ? Print(closed.audit_head() + "\n") : 0;
}

absl::Status SavePatch(client::Client& client, const v1::GetDiffRequest& request,
                       const std::string& path) {
  GB_ASSIGN_OR_RETURN(const v1::GetDiffResponse diff, client.GetDiff(request));
  NoteLeftOut(diff);
  GB_ASSIGN_OR_RETURN(const Fd file, Open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666));
  return WriteAll(file.get(), diff.patch());
}

struct RunFlags {
  explicit RunFlags(Invocation& in) : create(in), exec(in), diff(in), audit(in) {
    in.Text("--apply", "PATCH", apply, "First apply this patch, which is then part of the result");
    in.Text("--patch", "OUT", patch, "Write the patch of what the command changed to this file");
  }

  CreateFlags create;
  ExecFlags exec;
  DiffFlags diff;
  AuditFlag audit;
  std::string apply;
  std::string patch;
};

absl::StatusOr<int> Run(Invocation& in) {
  RunFlags flags(in);
  GB_RETURN_IF_ERROR(in.Parse(0, 0).status());
  const auto& audit = flags.audit;
  const std::string& patch = flags.patch;
  GB_RETURN_IF_ERROR(audit.Check());
  GB_ASSIGN_OR_RETURN(v1::GetDiffRequest diff, flags.diff.Request());
  GB_ASSIGN_OR_RETURN(v1::ExecRequest request, flags.exec.Request(in.argv()));
  if (!patch.empty()) GB_RETURN_IF_ERROR(CheckWritable(patch));
  v1::ApplyPatchRequest apply;
  apply.set_max_bytes(diff.max_bytes());
  if (!flags.apply.empty()) {
    GB_ASSIGN_OR_RETURN(*apply.mutable_patch(), ReadPatch(flags.apply));
  }

  Interrupts interrupts;
  GB_ASSIGN_OR_RETURN(const auto client, in.Connect());
  const auto watch = interrupts.Cancel(*client);
  GB_ASSIGN_OR_RETURN(const v1::CreateSessionResponse session, flags.create.Create(*client));
  NoteWaivers(session);

  request.set_session_id(session.session_id());
  diff.set_session_id(session.session_id());
  apply.set_session_id(session.session_id());
  absl::Status status = flags.apply.empty() ? absl::OkStatus() : client->ApplyPatch(apply).status();
  const absl::StatusOr<v1::ExecResponse> result =
      status.ok() ? flags.exec.Exec(*client, request) : status;
  status = result.status();
  if (status.ok() && !patch.empty()) status = SavePatch(*client, diff, patch);
  GB_ASSIGN_OR_RETURN(const v1::CloseSessionResponse closed,
                      CloseAndSave(*client, session.session_id(), audit));
  if (audit.given()) Note("the audit log's head is " + closed.audit_head());
  if (interrupts.exit_status() != 0) return interrupts.exit_status();
  // The command's result is not lost with its patch.
  if (in.json() && result.ok()) GB_RETURN_IF_ERROR(PrintJson(*result).status());
  GB_RETURN_IF_ERROR(status);
  return in.json() ? 0 : Report(*result);
}

}  // namespace

absl::Status CheckRun(std::vector<std::string> flags, const std::vector<std::string>& keys) {
  flags.insert(flags.end(), {"--", "true"});
  Invocation in(kRun, flags);
  RunFlags run(in);
  for (const std::string& key : keys) {
    if (in.Declares("--" + absl::StrReplaceAll(key, {{"_", "-"}}))) continue;
    return Error(Reason::kBadRequest, "there is no key ", Quoted(key),
                 "; give those that `glovebox run --help` has as flags");
  }
  GB_RETURN_IF_ERROR(in.Parse(0, 0).status());
  GB_RETURN_IF_ERROR(run.exec.Request(in.argv()).status());
  return run.create.Check();
}

absl::StatusOr<v1::CloseSessionResponse> CloseAndSave(client::Client& client, const std::string& id,
                                                      const AuditFlag& audit) {
  absl::StatusOr<v1::CloseSessionResponse> closed = client.CloseSession(id);
  const absl::Status saved = audit.given() ? audit.Save(client, "", id).status() : absl::OkStatus();
  return closed.ok() && !saved.ok() ? saved : closed;
}

const Subcommand kCreate = {"create", "--repo DIR [FLAGS]",
                            "Start a session on a repository's HEAD commit, and print its id", R"(
The workspace gets exactly the commit's files: nothing uncommitted or ignored, and no .git unless
you give --git. The session lasts until `glovebox close` or the end of its job, which by default
comes after an hour with no call or four hours in all. A job's first session fixes the job's limits.

  id=$(glovebox create --repo . --memory 1G)
)",
                            Create};

const Subcommand kFingerprint = {"fingerprint", "--repo DIR [--rev COMMIT]",
                                 "Print a commit's source fingerprint", R"(
It is what `create` would report, computed here with no daemon.
)",
                                 Fingerprint};

const Subcommand kClose = {"close", "ID [--audit OUT]",
                           "End a session and remove all that it holds", R"(
Running commands are killed. Take the patch first, with `glovebox diff`. Closing twice is fine.
With --audit or --json it prints the audit log's head, for `glovebox audit verify --head`.
)",
                           Close};

const Subcommand kRun = {"run",
                         "--repo DIR [--patch OUT] [FLAGS] -- ARGV...",
                         "Create a session, run one command, save its patch and close",
                         R"(
The exit status is as for `glovebox exec`. The patch is saved even if the command fails.

  glovebox run --repo . --patch fix.patch -- sed -i s/teh/the/ README.md
)",
                         Run,
                         true};

}  // namespace glovebox::cli
