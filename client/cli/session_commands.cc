// Subcommands that create sessions, run commands in them and close them.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "backend/base/errors.h"
#include "backend/base/proto_time.h"
#include "backend/base/text_fields.h"
#include "backend/base/units.h"
#include "client/cli/interrupts.h"
#include "client/cli/subcommands.h"
#include "client/cli/terminal.h"
#include "client/source/checkout.h"

namespace glovebox::cli {
namespace {

class CreateFlags {
 public:
  explicit CreateFlags(Invocation& in) {
    in.Required("--repo", "DIR", checkout_.folder, "The Git checkout (required)");
    in.Text("--rev", "COMMIT", checkout_.revision, "Fail unless HEAD is this commit");
    in.Text("--image", "PIN", *request_.mutable_image(),
            "An allowed image. Default: $GLOVEBOX_IMAGE", "GLOVEBOX_IMAGE");
    in.Text("--platform", "OS/ARCH", *request_.mutable_platform(),
            "Fail unless the image is for this, e.g. linux/amd64");
    in.Text("--task-id", "ID", *request_.mutable_task_id(),
            "The job's name. Default: $GLOVEBOX_TASK_ID", "GLOVEBOX_TASK_ID");
    in.Text("--manifest", "FILE", manifest_,
            "Fail unless this manifest's commit and fingerprint match");
    in.Size("--memory", memory_, "Memory for each command, e.g. 512M");
    in.Number("--cpus", cpus_, "CPUs for each command, e.g. 1.5");
    in.Count("--pids", pids_, "Processes and threads for each command");
    in.Count("--open-files", open_files_, "Open files for each process");
    in.Size("--tmp", tmp_, "The size of /tmp");
    in.Duration("--job-time", job_time_, "End the job after this long, whatever happens");
    in.Duration("--lease", lease_, "End the job when no call has come for this long");
    in.Duration("--grace", grace_, "How long its patch and audit can be taken after its end");
    in.Count("--job-commands", job_commands_, "The most commands that the job may run");
    in.Duration("--job-cpu", job_cpu_, "CPU time for all the job's commands");
    in.Size("--job-output", job_output_, "Output for all the job's commands");
  }

  absl::StatusOr<v1::CreateSessionResponse> Create(client::Client& client,
                                                   const std::string& request_id = "") {
    request_.set_request_id(request_id);
    GB_RETURN_IF_ERROR(
        CheckUtf8({request_id, request_.image(), request_.platform(), request_.task_id()}));
    if (!manifest_.empty()) {
      GB_ASSIGN_OR_RETURN(const std::string text, ReadFile(manifest_));
      GB_RETURN_IF_ERROR(client::ApplyManifest(text, request_));
    }
    v1::Resources& resources = *request_.mutable_resources();
    resources.set_memory_bytes(memory_);
    resources.set_cpus(cpus_);
    resources.set_pids(pids_);
    resources.set_open_files(open_files_);
    resources.set_tmp_bytes(tmp_);
    v1::JobLimits& job = *request_.mutable_job_limits();
    *job.mutable_time() = ToProto(job_time_);
    *job.mutable_lease() = ToProto(lease_);
    *job.mutable_grace() = ToProto(grace_);
    *job.mutable_cpu_time() = ToProto(job_cpu_);
    job.set_commands(job_commands_);
    job.set_output_bytes(job_output_);
    return CreateFromRepository(client, checkout_, request_);
  }

 private:
  client::Checkout checkout_;
  v1::CreateSessionRequest request_;
  std::string manifest_;
  uint64_t memory_ = 0;
  double cpus_ = 0;
  uint64_t pids_ = 0;
  uint64_t open_files_ = 0;
  uint64_t tmp_ = 0;
  absl::Duration job_time_;
  absl::Duration lease_;
  absl::Duration grace_;
  absl::Duration job_cpu_;
  uint64_t job_commands_ = 0;
  uint64_t job_output_ = 0;
};

class ExecFlags {
 public:
  explicit ExecFlags(Invocation& in) : in_(in) {
    in.Duration("--timeout", timeout_, "Kill the command after this long, e.g. 30s");
    in.Text("--cwd", "DIR", cwd_, "The folder to run in, relative to the workspace");
    in.List("--env", "NAME=VALUE", env_, "Set a variable; may be repeated");
    in.Switch("--stdin", stdin_, "Pass this program's stdin on; otherwise it is /dev/null");
    in.Switch("--raw", raw_, "Do not escape control characters on a terminal");
    in.Size("--max-output", max_output_, "Stop the command when it has written more");
    in.Size("--returned-output", returned_output_,
            "With --json: how much output to keep, as head and tail");
  }

  absl::StatusOr<v1::ExecRequest> Request() const {
    v1::ExecRequest request;
    const std::vector<std::string>& argv = in_.argv();
    const bool text = std::all_of(argv.begin(), argv.end(), IsUtf8);
    (text ? request.mutable_argv() : request.mutable_raw_argv())->Add(argv.begin(), argv.end());
    SetRequestPair(cwd_, request.mutable_cwd(), request.mutable_raw_cwd());
    GB_RETURN_IF_ERROR(CheckUtf8(env_));
    for (const std::string& variable : env_) {
      const size_t equals = variable.find('=');
      if (equals == std::string::npos)
        return in_.UsageError("write --env " + Quoted(variable) + " as NAME=VALUE");
      (*request.mutable_env())[variable.substr(0, equals)] = variable.substr(equals + 1);
    }
    *request.mutable_timeout() = ToProto(timeout_);
    request.set_max_output_bytes(max_output_);
    request.set_returned_output_bytes(returned_output_);
    return request;
  }

  absl::StatusOr<v1::ExecResponse> Exec(client::Client& client, v1::ExecRequest request) const {
    client::ExecStreams streams{.stdin_fd = stdin_ ? STDIN_FILENO : -1};
    if (stdin_ && !request.request_id().empty()) {
      absl::StatusOr<std::string> input = ReadAll(std::exchange(streams.stdin_fd, -1), 2 * kMiB);
      if (Is(input.status(), Reason::kTooLarge)) {
        return Error(Reason::kTooLarge,
                     "with --request-id, stdin may be at most 2 MiB; write it to a file first");
      }
      GB_ASSIGN_OR_RETURN(*request.mutable_stdin(), std::move(input));
    }
    SandboxOutput out(STDOUT_FILENO, raw_);
    SandboxOutput err(STDERR_FILENO, raw_);
    if (!in_.json()) {
      streams.on_stdout = out.sink();
      streams.on_stderr = err.sink();
    }
    return client.ExecStream(request, streams);
  }

 private:
  const Invocation& in_;
  absl::Duration timeout_;
  std::string cwd_;
  std::vector<std::string> env_;
  bool stdin_ = false;
  bool raw_ = false;
  uint64_t max_output_ = 0;
  uint64_t returned_output_ = 0;
};

// Says what the exit status alone would not, and returns that status.
int Report(const v1::ExecResponse& result) {
  for (const int limit : result.limits_hit()) {
    if (limit == v1::LIMIT_MEMORY)
      Note("a process was killed at the memory limit; raise it with create's --memory");
    if (limit == v1::LIMIT_PIDS)
      Note("a fork was refused at the process limit; raise it with create's --pids");
    if (limit == v1::LIMIT_DISK)
      Note("the workspace or /tmp is full; delete files, or raise create's --tmp");
  }
  if (result.outcome() == v1::OUTCOME_TIMED_OUT)
    Note("the command timed out and was killed; allow more with --timeout");
  if (!result.stop_reason().empty()) {
    Note("the command was stopped: " + result.stop_reason());
  } else if (result.outcome() == v1::OUTCOME_OUTPUT_LIMIT) {
    Note("the command was stopped at the output limit; raise it with --max-output");
  }
  if (const uint64_t lost = result.stdout_dropped_bytes() + result.stderr_dropped_bytes();
      lost != 0)
    Note(FormatBytes(lost) + " of its output are no longer kept; see the limit `kept_output`");
  return result.exit_code() >= 0 && result.exit_code() <= 255 ? result.exit_code() : 125;
}

void NoteWaivers(const v1::CreateSessionResponse& session) {
  if (!session.waivers().empty())
    Note("this daemon waives " + absl::StrJoin(session.waivers(), ", "));
}

absl::StatusOr<int> Create(Invocation& in) {
  CreateFlags flags(in);
  std::string request_id;
  in.Text("--request-id", "ID", request_id,
          "Repeating the call with this id gives the same session");
  GB_RETURN_IF_ERROR(in.Parse(0, 0).status());
  Interrupts interrupts;
  GB_ASSIGN_OR_RETURN(const auto client, in.Connect());
  const auto watch = interrupts.Cancel(*client);
  GB_ASSIGN_OR_RETURN(const v1::CreateSessionResponse session, flags.Create(*client, request_id));
  NoteWaivers(session);
  absl::StatusOr<int> status = interrupts.exit_status();
  if (*status == 0) status = in.json() ? PrintJson(session) : Print(session.session_id() + "\n");
  // No one has the id or can ask for it again, so no one else could close it.
  if (status.value_or(1) != 0 && request_id.empty())
    client->CloseSession(session.session_id()).IgnoreError();
  return status;
}

absl::StatusOr<int> Exec(Invocation& in) {
  ExecFlags flags(in);
  std::string request_id;
  in.Text("--request-id", "ID", request_id,
          "Let the command outlive this call; a repeat gets its outcome");
  GB_ASSIGN_OR_RETURN(const auto arguments, in.ParseWithId(1, 1));
  GB_ASSIGN_OR_RETURN(v1::ExecRequest request, flags.Request());
  request.set_session_id(arguments[0]);
  GB_RETURN_IF_ERROR(CheckUtf8({request_id}));
  request.set_request_id(request_id);
  GB_ASSIGN_OR_RETURN(const auto client, in.Connect());
  GB_ASSIGN_OR_RETURN(const v1::ExecResponse result, flags.Exec(*client, request));
  return in.json() ? PrintJson(result) : Report(result);
}

absl::StatusOr<int> Cancel(Invocation& in) {
  std::string request_id;
  in.Required("--request-id", "ID", request_id, "The one that `exec` was given (required)");
  GB_ASSIGN_OR_RETURN(const auto arguments, in.ParseWithId(1, 1));
  GB_RETURN_IF_ERROR(CheckUtf8({request_id}));
  GB_ASSIGN_OR_RETURN(const auto client, in.Connect());
  GB_ASSIGN_OR_RETURN(const v1::CancelCommandResponse cancelled,
                      client->CancelCommand(arguments[0], request_id));
  return in.json() ? PrintJson(cancelled) : 0;
}

// The log is saved even if the removal fails, since that is when it matters.
absl::StatusOr<v1::CloseSessionResponse> CloseAndSave(client::Client& client, const std::string& id,
                                                      const AuditFlag& audit) {
  absl::StatusOr<v1::CloseSessionResponse> closed = client.CloseSession(id);
  const absl::Status saved = audit.given() ? audit.Save(client, "", id).status() : absl::OkStatus();
  return closed.ok() && !saved.ok() ? saved : closed;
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

absl::StatusOr<int> Run(Invocation& in) {
  CreateFlags create(in);
  ExecFlags exec(in);
  std::string patch;
  in.Text("--patch", "OUT", patch, "Write the patch of what the command changed to this file");
  DiffFlags diff_flags(in);
  const AuditFlag audit(in);
  GB_RETURN_IF_ERROR(in.Parse(0, 0).status());
  GB_RETURN_IF_ERROR(audit.Check());
  GB_ASSIGN_OR_RETURN(v1::GetDiffRequest diff, diff_flags.Request());
  GB_ASSIGN_OR_RETURN(v1::ExecRequest request, exec.Request());
  if (!patch.empty()) GB_RETURN_IF_ERROR(CheckWritable(patch));
  Interrupts interrupts;
  GB_ASSIGN_OR_RETURN(const auto client, in.Connect());
  const auto watch = interrupts.Cancel(*client);
  GB_ASSIGN_OR_RETURN(const v1::CreateSessionResponse session, create.Create(*client));
  NoteWaivers(session);

  request.set_session_id(session.session_id());
  diff.set_session_id(session.session_id());
  const absl::StatusOr<v1::ExecResponse> result = exec.Exec(*client, request);
  absl::Status status = result.status();
  if (status.ok() && !patch.empty()) status = SavePatch(*client, diff, patch);
  GB_ASSIGN_OR_RETURN(const v1::CloseSessionResponse closed,
                      CloseAndSave(*client, session.session_id(), audit));
  if (audit.given()) Note("the audit log's head is " + closed.audit_head());
  if (interrupts.exit_status() != 0) return interrupts.exit_status();
  GB_RETURN_IF_ERROR(status);
  return in.json() ? PrintJson(*result) : Report(*result);
}

}  // namespace

const Subcommand kCreate = {"create", "--repo DIR [FLAGS]",
                            "Start a session on a repository's HEAD commit, and print its id", R"(
The workspace gets exactly the commit's files: nothing uncommitted or ignored, and no .git. The
session lasts until `glovebox close` or the end of its job, which by default comes after an hour
with no call or four hours in all. A job's first session fixes the job's limits.

  id=$(glovebox create --repo . --memory 1G)
)",
                            Create};

const Subcommand kExec = {
    "exec", "ID [FLAGS] -- ARGV...", "Run one command in a fresh container", R"(
Files in the workspace, HOME and /tmp last for the session; processes do not, and there is no
network. No shell is involved: for pipes or several commands, run `sh -c`.

The exit status is the command's, or 128+N for signal N, 124 for a timeout, 126 or 127 if it cannot
be run, and 125 if Glovebox refused, failed or stopped it. Ctrl-C kills the command, unless it has a
--request-id; then `glovebox cancel` does.

  glovebox exec $id --timeout 2m -- sh -c 'make && make test'
)", Exec, true};

const Subcommand kCancel = {"cancel", "ID --request-id ID",
                            "Kill a command that was started with a request id", R"(
It returns once the command is dead. Cancelling one that has ended is fine.
)",
                            Cancel};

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
