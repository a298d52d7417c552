// Subcommands that take a patch out of a session, put one in, and check one.
#include <unistd.h>

#include <map>
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "backend/base/errors.h"
#include "backend/base/text_fields.h"
#include "backend/base/units.h"
#include "client/cli/flags.h"
#include "client/cli/interrupts.h"
#include "client/cli/subcommands.h"
#include "client/cli/terminal.h"
#include "client/source/copy_in.h"
#include "client/source/verify.h"

namespace glovebox::cli {
namespace {

const char* Why(v1::LeftOut::Reason reason) {
  switch (reason) {
    case v1::LeftOut::REASON_IGNORED:
      return "ignored by Git";
    case v1::LeftOut::REASON_SPECIAL_FILE:
      return "not regular files";
    case v1::LeftOut::REASON_ESCAPING_SYMLINK:
      return "symlinks that leave the tree";
    case v1::LeftOut::REASON_GIT_DIRECTORY:
      return "names that Git reserves";
    case v1::LeftOut::REASON_EXCLUDED:
      return "excluded";
    case v1::LeftOut::REASON_SUBMODULE:
      return "changed in a submodule";
    case v1::LeftOut::REASON_PREEXISTING:
      return "untracked, and there before the agent";
    default:
      return "for a reason that this client does not know";
  }
}

std::string Diffstat(const v1::GetDiffResponse& diff) {
  std::string text;
  for (const v1::FileStat& file : diff.files()) {
    const char kind = file.kind() == v1::FileStat::KIND_ADDED
                          ? 'A'
                          : (file.kind() == v1::FileStat::KIND_DELETED ? 'D' : 'M');
    const std::string lines =
        file.binary() ? "binary"
                      : absl::StrCat("+", file.added_lines(), " -", file.deleted_lines());
    absl::StrAppendFormat(&text, "%c  %-14s  %s\n", kind, lines, Printable(PathOf(file)));
  }
  if (diff.changed_files() > diff.files().size() + 0U)
    absl::StrAppend(&text, "... and ", diff.changed_files() - diff.files().size(), " more\n");
  return absl::StrCat(text, diff.changed_files(), diff.changed_files() == 1 ? " file" : " files",
                      " changed, +", diff.added_lines(), " -", diff.deleted_lines(), "\n");
}

absl::StatusOr<int> Diff(Invocation& in) {
  DiffFlags flags(in);
  bool stat = false;
  v1::GetDiffRequest between;
  in.Switch("--stat", stat, "Print a row for each changed file, and not the patch");
  in.Text("--from", "CHECKPOINT", *between.mutable_from_checkpoint(),
          "Start from here, and not from the commit");
  in.Text("--to", "CHECKPOINT", *between.mutable_to_checkpoint(),
          "End here, and not at the workspace");
  in.Text("--submodule", "PATH", *between.mutable_submodule(), "That submodule's own patch");
  GB_ASSIGN_OR_RETURN(const auto arguments, in.ParseWithId(1, 1));
  GB_RETURN_IF_ERROR(
      CheckUtf8({between.from_checkpoint(), between.to_checkpoint(), between.submodule()}));
  GB_ASSIGN_OR_RETURN(v1::GetDiffRequest request, flags.Request());
  request.MergeFrom(between);
  request.set_session_id(arguments[0]);
  GB_ASSIGN_OR_RETURN(const auto client, in.Connect());
  GB_ASSIGN_OR_RETURN(const v1::GetDiffResponse diff, client->GetDiff(request));
  if (in.json()) return PrintJson(diff);
  NoteLeftOut(diff);
  // Someone may be reviewing this, and an escape sequence in a file could hide lines from them.
  GB_RETURN_IF_ERROR(
      SandboxOutput(STDOUT_FILENO, false).sink()(stat ? Diffstat(diff) : diff.patch()));
  return 0;
}

absl::StatusOr<int> Apply(Invocation& in) {
  v1::ApplyPatchRequest request;
  uint64_t max_bytes = 0;
  in.Text("--submodule", "PATH", *request.mutable_submodule(), "The patch is that submodule's own");
  in.Size("--max-bytes", max_bytes, "Fail if the patch is larger");
  GB_ASSIGN_OR_RETURN(const auto arguments, in.ParseWithId(2, 2));
  GB_RETURN_IF_ERROR(CheckUtf8({request.submodule()}));
  request.set_session_id(arguments[0]);
  request.set_max_bytes(max_bytes);
  GB_ASSIGN_OR_RETURN(*request.mutable_patch(), ReadPatch(arguments[1]));
  GB_ASSIGN_OR_RETURN(const auto client, in.Connect());
  GB_ASSIGN_OR_RETURN(const v1::ApplyPatchResponse applied, client->ApplyPatch(std::move(request)));
  return in.json() ? PrintJson(applied) : Print(applied.result_tree() + "\n");
}

// verify --run: the patch's tests, in a session that has never seen the agent.
class Grading {
 public:
  explicit Grading(Invocation& in) : create(in), in_(in), exec_(in) {
    in.Text("--run", "COMMAND", command_,
            "Also apply it in a fresh session, and run this there in the image's shell");
    in.List("--copy", "DIR[:DEST]", copies_,
            "Before that, copy this in, such as hidden tests; may be repeated");
    in.Size("--max-bytes", max_bytes_, "With --run: the largest patch that the session takes");
  }

  bool wanted() const { return !command_.empty(); }
  absl::Status Check() const {
    return wanted() || copies_.empty() ? absl::OkStatus() : in_.UsageError("--copy needs --run");
  }

  absl::StatusOr<v1::ExecResponse> Run(const client::Verified& verified, const std::string& patch) {
    GB_ASSIGN_OR_RETURN(v1::ExecRequest request, exec_.Request({}));
    GB_RETURN_IF_ERROR(CheckUtf8({command_}));
    request.set_script(command_);
    // The very commit that was verified, even if a branch has moved since.
    create.checkout().revision = verified.base_commit;
    create.checkout().any_commit = true;
    Interrupts interrupts;
    GB_ASSIGN_OR_RETURN(const auto client, in_.Connect());
    const auto watch = interrupts.Cancel(*client);
    GB_ASSIGN_OR_RETURN(const v1::CreateSessionResponse session, create.Create(*client));
    request.set_session_id(session.session_id());
    const absl::Status prepared = Prepare(*client, session.session_id(), verified, patch);
    absl::StatusOr<v1::ExecResponse> result =
        prepared.ok() ? exec_.Exec(*client, request) : prepared;
    GB_RETURN_IF_ERROR(client->CloseSession(session.session_id()).status());
    return result;
  }

  CreateFlags create;

 private:
  absl::Status Prepare(client::Client& client, const std::string& id,
                       const client::Verified& verified, const std::string& patch) const {
    v1::ApplyPatchRequest apply;
    apply.set_session_id(id);
    apply.set_patch(patch);
    apply.set_max_bytes(max_bytes_);
    GB_ASSIGN_OR_RETURN(const v1::ApplyPatchResponse applied, client.ApplyPatch(std::move(apply)));
    if (applied.result_tree() != verified.result_tree) {
      return Error(Reason::kBadReply,
                   "the worker made another tree of the patch; do not use it again");
    }
    for (const std::string& copy : copies_) {
      const size_t colon = copy.rfind(':');
      GB_RETURN_IF_ERROR(CopyIn(client, id, copy.substr(0, colon),
                                colon == std::string::npos ? "." : copy.substr(colon + 1))
                             .status());
    }
    return absl::OkStatus();
  }

  Invocation& in_;
  ExecFlags exec_;
  std::string command_;
  std::vector<std::string> copies_;
  uint64_t max_bytes_ = 0;
};

absl::StatusOr<int> PrintVerified(const client::Verified& verified,
                                  const std::optional<v1::ExecResponse>& run) {
  nlohmann::json all = {{"base_commit", verified.base_commit},
                        {"result_tree", verified.result_tree},
                        {"changed_files", verified.changed_files},
                        {"protected_paths", verified.protected_paths},
                        {"commit", verified.commit}};
  if (run) {
    GB_ASSIGN_OR_RETURN(const std::string text, ToJson(*run));
    all["run"] = nlohmann::json::parse(text, nullptr, false);
  }
  return Print(all.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace) + "\n");
}

absl::StatusOr<int> Verify(Invocation& in) {
  client::VerifyOptions options;
  std::vector<std::string> protect;
  bool allow_protected = false;
  in.Text("--tree", "ID", options.expected_tree,
          "Fail unless the result is this tree: diff's result_tree");
  in.List("--protect", "GLOB", protect,
          "Flag changes to this, and not to .github/workflows/; may be repeated");
  in.Switch("--refuse-protected", options.refuse_protected, "Fail if a protected path changes");
  in.Text("--branch", "NAME", options.branch, "Commit the result to this new local branch");
  in.Switch("--allow-protected", allow_protected, "Commit even if a protected path changes");
  in.Text("--message", "TEXT", options.message, "That commit's message");
  in.Text("--author", "'NAME <EMAIL>'", options.author, "Its author and committer");
  Grading grading(in);
  GB_ASSIGN_OR_RETURN(const auto arguments, in.Parse(1, 1));
  GB_RETURN_IF_ERROR(grading.Check());
  GB_RETURN_IF_ERROR(grading.create.CheckLocal());
  GB_ASSIGN_OR_RETURN(const std::string patch, ReadPatch(arguments[0]));
  if (!protect.empty()) options.protected_paths = protect;
  options.refuse_protected =
      !allow_protected && (options.refuse_protected || !options.branch.empty());

  const std::string branch = grading.wanted() ? std::exchange(options.branch, "") : options.branch;
  GB_ASSIGN_OR_RETURN(client::Verified verified,
                      VerifyPatch(grading.create.checkout(), patch, options));
  if (!verified.protected_paths.empty())
    Note("the patch touches protected paths, so review it with care: " +
         QuotedList(verified.protected_paths));
  std::optional<v1::ExecResponse> run;
  if (grading.wanted()) {
    GB_ASSIGN_OR_RETURN(run, grading.Run(verified, patch));
    options.branch = branch;
    if (run->exit_code() == 0 && !branch.empty()) {
      GB_ASSIGN_OR_RETURN(verified, VerifyPatch(grading.create.checkout(), patch, options));
    }
  }
  if (in.json()) return PrintVerified(verified, run);
  if (!verified.commit.empty())
    Note("the branch " + Quoted(branch) + " now has the commit " + verified.commit);
  if (!run) return Print(verified.result_tree + "\n");
  const int status = Report(*run);
  Note(absl::StrCat("the patch gives the tree ", verified.result_tree, ", and the command ",
                    status == 0
                        ? "passed"
                        : absl::StrCat("failed with ", status,
                                       branch.empty() ? "" : ", so nothing was committed")));
  return status;
}

}  // namespace

void NoteLeftOut(const v1::GetDiffResponse& diff) {
  std::map<v1::LeftOut::Reason, std::vector<std::string>> by_reason;
  for (const v1::LeftOut& item : diff.left_out()) by_reason[item.reason()].push_back(PathOf(item));
  for (const v1::LeftOutCount& count : diff.left_out_counts()) {
    std::vector<std::string>& paths = by_reason[count.reason()];
    paths.resize(std::min<size_t>(paths.size(), 8));
    const uint64_t more = count.paths() - std::min<uint64_t>(count.paths(), paths.size());
    Note(absl::StrCat("left out of the patch, ", Why(count.reason()), ": ", QuotedList(paths),
                      more == 0 ? "" : absl::StrCat(" and ", more, " more")));
  }
  for (const v1::Submodule& submodule : diff.edited_submodules()) {
    Note(absl::StrCat("for those edits, run diff with --submodule ", ShellWord(submodule.path()),
                      "; its patch applies to ", submodule.commit()));
  }
  if (const auto& files = diff.edited_lfs_files(); !files.empty()) {
    Note(
        "the patch has the new content of these LFS files in place of their pointers, so add them "
        "with git-lfs again: " +
        QuotedList({files.begin(), files.end()}));
  }
}

const Subcommand kDiff = {"diff", "ID [--exclude GLOB]...",
                          "Print the exact patch from the commit to the workspace", R"(
It waits for running commands. New files follow .gitignore; tracked files always count. What is
left out is named on stderr. --json adds the patch's digest and the tree that it results in.

  glovebox diff $id --exclude '*.log' > fix.patch
)",
                          Diff};

const Subcommand kApply = {"apply", "ID PATCH",
                           "Apply a patch to a session's workspace: all of it or none", R"(
It waits for running commands, and prints the resulting tree. PATCH may be - for stdin.
)",
                           Apply};

const Subcommand kVerify = {"verify", "--repo DIR [--rev COMMIT] [--tree ID] [--run COMMAND] PATCH",
                            "Check that a patch applies and is safe, and print the resulting tree",
                            R"(
Refuses a patch that touches .git, leaves the tree or adds an escaping symlink, and flags one that
touches a protected path. It runs nothing from DIR, and changes DIR only with --branch. PATCH may be
- for stdin, and may be empty. --rev may be any commit.

Only --run needs a daemon. The flags of `create` and `exec` then apply, and the exit status is the
command's. A branch is made only if it passes.

  glovebox verify --repo . fix.patch --run 'python3 -m pytest' --branch fix/issue-42
)",
                            Verify};

}  // namespace glovebox::cli
