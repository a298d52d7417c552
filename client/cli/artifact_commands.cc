// Subcommands that take artifacts out of a session and unpack them.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "backend/base/digest.h"
#include "backend/base/errors.h"
#include "backend/base/escape.h"
#include "backend/base/units.h"
#include "client/cli/subcommands.h"
#include "client/source/artifacts.h"

namespace glovebox::cli {
namespace {

class BundleFlags {
 public:
  explicit BundleFlags(Invocation& in) {
    in.Size("--max-bytes", max_bytes_, "Fail if the files come to more");
    in.Count("--max-files", max_files_, "Fail if there are more files");
    in.Switch("--allow-executables", executables_, "Accept files that look like programs");
    in.Switch("--allow-pickles", pickles_, "Accept files that look like Python pickles");
  }

  v1::CollectArtifactsRequest Request() const {
    v1::CollectArtifactsRequest request;
    request.set_max_bytes(max_bytes_);
    request.set_max_files(max_files_);
    request.set_allow_executables(executables_);
    request.set_allow_pickles(pickles_);
    return request;
  }

 private:
  uint64_t max_bytes_ = 0;
  uint64_t max_files_ = 0;
  bool executables_ = false;
  bool pickles_ = false;
};

absl::StatusOr<int> PrintMembers(const Invocation& in, const v1::CollectArtifactsResponse& bundle) {
  if (in.json()) return PrintJson(bundle);
  std::string rows;
  for (const v1::ArtifactMember& member : bundle.members()) {
    absl::StrAppend(&rows, member.sha256(), "  ", member.size(), "  ", member.path(), "\n");
  }
  return Print(rows);
}

absl::StatusOr<int> Artifacts(Invocation& in) {
  std::string output;
  in.Required("--output", "OUT.zip", output, "Where to save the zip; it must not exist (required)");
  const BundleFlags flags(in);
  GB_ASSIGN_OR_RETURN(const auto arguments, in.ParseWithId(2, SIZE_MAX));
  v1::CollectArtifactsRequest request = flags.Request();
  request.set_session_id(arguments[0]);
  const bool text = std::all_of(arguments.begin(), arguments.end(), IsUtf8);
  (text ? request.mutable_paths() : request.mutable_raw_paths())
      ->Add(arguments.begin() + 1, arguments.end());
  GB_ASSIGN_OR_RETURN(const auto client, in.Connect());
  GB_ASSIGN_OR_RETURN(const v1::CollectArtifactsResponse bundle,
                      SaveArtifacts(*client, request, output));
  return PrintMembers(in, bundle);
}

absl::StatusOr<int> Extract(Invocation& in) {
  std::string digest;
  in.Text("--sha256", "DIGEST", digest, "Fail unless the zip has this digest");
  const BundleFlags flags(in);
  GB_ASSIGN_OR_RETURN(const auto arguments, in.Parse(2, 2));
  GB_ASSIGN_OR_RETURN(const Fd file, OpenInput(arguments[0]));
  GB_ASSIGN_OR_RETURN(const std::string zip, ReadAll(file.get(), 256 * kMiB));
  if (!digest.empty() && absl::AsciiStrToLower(digest) != Sha256Hex(zip)) {
    return Error(Reason::kBadArchive, "the zip's digest is ", Sha256Hex(zip),
                 ", so it is another or was altered; collect it again");
  }
  GB_ASSIGN_OR_RETURN(const v1::CollectArtifactsResponse bundle,
                      client::ExtractArtifacts(zip, flags.Request(), arguments[1]));
  return PrintMembers(in, bundle);
}

}  // namespace

const Subcommand kArtifacts = {"artifacts", "ID --output OUT.zip PATH...",
                               "Save files from a session as a zip", R"(
Each PATH is a regular file, a folder of them or a glob, in the workspace or /tmp. Every size and
digest is checked before the zip is saved, and then printed. What looks like a program or a pickle
is refused, by a heuristic that a determined agent can evade.

  glovebox artifacts $id --output reports.zip /tmp/junit.xml coverage/ 'logs/**/*.txt'
)",
                               Artifacts};

const Subcommand kExtract = {"extract", "BUNDLE.zip DIR",
                             "Unpack an artifact bundle into a new folder", R"(
It trusts nothing in the zip, makes only plain files below DIR, and needs no daemon.
)",
                             Extract};

}  // namespace glovebox::cli
