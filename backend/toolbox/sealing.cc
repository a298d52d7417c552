#include "backend/toolbox/sealing.h"

#include "absl/strings/strip.h"
#include "backend/base/escape.h"
#include "backend/base/paths.h"
#include "backend/repo/materialise.h"

namespace glovebox::toolbox {
namespace {

constexpr int kMostNamed = 100;

std::set<std::string> Untracked(const Baseline& baseline, const repo::Scan& scan) {
  const repo::Listing& tracked = baseline.source().listing;
  std::set<std::string> paths;
  const auto add = [&](absl::string_view path) {
    while (!tracked.folders.contains(std::string(ParentOf(path)))) path = ParentOf(path);
    const std::string outermost(path);
    // What took a tracked path's place is a change to that.
    if (!tracked.entries.contains(outermost) && !tracked.folders.contains(outermost) &&
        !IsGitFolderName(NameOf(path)))
      paths.insert(outermost);
  };
  for (const auto& [path, change] : scan.changes) add(path);
  for (const auto& [path, reason] : scan.left_out) add(absl::StripSuffix(path, "/"));
  return paths;
}

}  // namespace

absl::StatusOr<std::set<std::string>> UntrackedPaths(Baseline& baseline) {
  GB_ASSIGN_OR_RETURN(const repo::Scan scan, baseline.Scan());
  std::set<std::string> paths = Untracked(baseline, scan);
  // The seal does not keep an empty one out of the patch, since the agent may fill it.
  for (const std::string& path : scan.new_folders) {
    if (!baseline.source().listing.entries.contains(path)) paths.insert(path);
  }
  return paths;
}

absl::StatusOr<v1::SealSessionResponse> Seal(Baseline& baseline, bool revert_tracked) {
  GB_ASSIGN_OR_RETURN(const repo::Scan scan, baseline.Scan());
  const repo::Entries& tracked = baseline.source().listing.entries;
  v1::SealSessionResponse response;
  std::map<std::string, repo::Move> undo;
  for (const auto& [path, change] : scan.changes) {
    if (!tracked.contains(path)) continue;
    undo[path] = {!change.deleted(), tracked.at(path)};
    if (response.changed_tracked_files_size() < kMostNamed)
      response.add_changed_tracked_files(LossyUtf8(path));
  }
  response.set_changed_tracked_count(undo.size());
  response.set_reverted(revert_tracked);
  if (revert_tracked)
    GB_RETURN_IF_ERROR(
        Rearrange(baseline.repository(), baseline.source(), baseline.workspace(), undo, true));

  const std::set<std::string> untracked = Untracked(baseline, scan);
  for (const std::string& path : untracked) {
    if (response.kept_out_size() < kMostNamed) response.add_kept_out(LossyUtf8(path));
  }
  response.set_kept_out_count(untracked.size());
  GB_RETURN_IF_ERROR(baseline.KeepOut(untracked));
  return response;
}

}  // namespace glovebox::toolbox
