// Subcommands that take results out of a session and check them.
#include <unistd.h>

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "backend/base/text_fields.h"
#include "backend/base/units.h"
#include "client/cli/subcommands.h"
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
    default:
      return "for a reason that this client does not know";
  }
}

absl::StatusOr<int> Diff(Invocation& in) {
  DiffFlags flags(in);
  GB_ASSIGN_OR_RETURN(const auto arguments, in.ParseWithId(1, 1));
  GB_ASSIGN_OR_RETURN(v1::GetDiffRequest request, flags.Request());
  request.set_session_id(arguments[0]);
  GB_ASSIGN_OR_RETURN(const auto client, in.Connect());
  GB_ASSIGN_OR_RETURN(const v1::GetDiffResponse diff, client->GetDiff(request));
  if (in.json()) return PrintJson(diff);
  NoteLeftOut(diff);
  if (isatty(STDOUT_FILENO) == 0 || diff.patch().empty()) return Print(diff.patch());
  // Someone is reviewing this, and an escape sequence in a file could hide lines from them.
  std::string shown;
  for (const absl::string_view line : absl::StrSplit(absl::StripSuffix(diff.patch(), "\n"), '\n')) {
    absl::StrAppend(&shown, Printable(line), "\n");
  }
  return Print(shown);
}

absl::StatusOr<int> Verify(Invocation& in) {
  client::Checkout checkout;
  std::string tree;
  in.Required("--repo", "DIR", checkout.folder, "The Git repository (required)");
  in.Text("--rev", "COMMIT", checkout.revision, "The commit that the patch is for. Default: HEAD");
  in.Text("--tree", "ID", tree, "Fail unless the result is this tree: diff's result_tree");
  GB_ASSIGN_OR_RETURN(const auto arguments, in.Parse(1, 1));
  GB_ASSIGN_OR_RETURN(const Fd file, OpenInput(arguments[0]));
  GB_ASSIGN_OR_RETURN(const std::string patch, ReadAll(file.get(), 256 * kMiB));
  GB_ASSIGN_OR_RETURN(const std::string result, VerifyPatch(checkout, patch, tree));
  return Print(in.json() ? R"({"result_tree":")" + result + "\"}\n" : result + "\n");
}

absl::StatusOr<int> Artifacts(Invocation& in) {
  std::string output;
  uint64_t max_bytes = 0;
  uint64_t max_files = 0;
  in.Required("--output", "OUT.zip", output, "Where to save the zip; it must not exist (required)");
  in.Size("--max-bytes", max_bytes, "Fail if the files come to more");
  in.Count("--max-files", max_files, "Fail if there are more files");
  GB_ASSIGN_OR_RETURN(const auto arguments, in.ParseWithId(2, SIZE_MAX));
  v1::CollectArtifactsRequest request;
  request.set_session_id(arguments[0]);
  const bool text = std::all_of(arguments.begin(), arguments.end(), IsUtf8);
  (text ? request.mutable_paths() : request.mutable_raw_paths())
      ->Add(arguments.begin() + 1, arguments.end());
  request.set_max_bytes(max_bytes);
  request.set_max_files(max_files);
  GB_ASSIGN_OR_RETURN(const auto client, in.Connect());
  GB_ASSIGN_OR_RETURN(const v1::CollectArtifactsResponse bundle,
                      SaveArtifacts(*client, request, output));
  if (in.json()) return PrintJson(bundle);
  std::string rows;
  for (const v1::ArtifactMember& member : bundle.members()) {
    absl::StrAppend(&rows, member.sha256(), "  ", member.size(), "  ", member.path(), "\n");
  }
  return Print(rows);
}

}  // namespace

DiffFlags::DiffFlags(Invocation& in) {
  in.List("--exclude", "GLOB", excludes_,
          "Leave out changes to what this .gitignore pattern matches");
  in.Size("--max-bytes", max_bytes_, "Fail if the patch is larger");
}

absl::StatusOr<v1::GetDiffRequest> DiffFlags::Request() const {
  GB_RETURN_IF_ERROR(CheckUtf8(excludes_));
  v1::GetDiffRequest request;
  request.mutable_excludes()->Add(excludes_.begin(), excludes_.end());
  request.set_max_bytes(max_bytes_);
  return request;
}

void NoteLeftOut(const v1::GetDiffResponse& diff) {
  std::map<v1::LeftOut::Reason, std::vector<std::string>> by_reason;
  for (const v1::LeftOut& item : diff.left_out()) by_reason[item.reason()].push_back(PathOf(item));
  for (const auto& [reason, paths] : by_reason) {
    Note(absl::StrCat("left out of the patch, ", Why(reason), ": ", QuotedList(paths)));
  }
  if (diff.left_out_unlisted() != 0)
    Note(absl::StrCat(diff.left_out_unlisted(), " more paths were left out"));
}

const Subcommand kDiff = {"diff", "ID [--exclude GLOB]...",
                          "Print the exact patch from the commit to the workspace", R"(
It waits for running commands. New files follow .gitignore; tracked files always count. What is
left out is named on stderr. --json adds the patch's digest and the tree that it results in.

  glovebox diff $id --exclude '*.log' > fix.patch
)",
                          Diff};

const Subcommand kVerify = {"verify", "--repo DIR [--rev COMMIT] [--tree ID] PATCH",
                            "Check that a patch applies, and print the resulting tree", R"(
Runs `git apply --check` on a fresh checkout. It needs no daemon and does not change DIR.
PATCH may be - for stdin. An empty patch is accepted.

  glovebox verify --repo . fix.patch && git apply fix.patch
)",
                            Verify};

const Subcommand kArtifacts = {"artifacts", "ID --output OUT.zip PATH...",
                               "Save files from a session as a zip", R"(
Each PATH is a regular file or a folder of them, in the workspace or /tmp. Every size and digest is
checked before the zip is saved, and then printed.

  glovebox artifacts $id --output reports.zip /tmp/junit.xml coverage/
)",
                               Artifacts};

}  // namespace glovebox::cli
