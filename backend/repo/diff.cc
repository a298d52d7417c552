#include "backend/repo/diff.h"

#include <array>

#include "absl/strings/match.h"
#include "backend/base/digest.h"
#include "backend/base/text_fields.h"
#include "backend/base/units.h"
#include "backend/repo/snapshot.h"

namespace glovebox::repo {
namespace {

constexpr absl::string_view kAction = "cannot make the patch";

// One side of a change. An absent file is empty text.
struct Side {
  uint64_t size = 0;
  bool binary = false;
};

absl::StatusOr<Side> Inspect(const Repository& repository, const git_diff_file& file) {
  if (git_oid_is_zero(&file.id) != 0 || file.mode == GIT_FILEMODE_COMMIT) return Side();
  const uint64_t size = repository.SizeOf(file.id, GIT_OBJECT_BLOB).value_or(0);
  if (size > kMaxChangedBytes) return Side{size, false};  // Too large for any patch, so not read.
  GB_ASSIGN_OR_RETURN(const Blob blob, repository.ReadBlob(file.id));
  constexpr size_t kGitLooksAt = 8000;
  return Side{blob.bytes().size(), absl::StrContains(blob.bytes().substr(0, kGitLooksAt), '\0')};
}

// Replaces two trees by ones without the entries that they share. The differences stay the same,
// and libgit2 would walk every file, even of folders that are equal.
absl::Status DropShared(const Repository& repository, std::array<git_oid, 2>& ids) {
  std::array<TreePtr, 2> trees;
  std::array<GitPtr<git_treebuilder, git_treebuilder_free>, 2> kept;
  for (const size_t side : {0, 1}) {
    GB_RETURN_IF_ERROR(
        GitStatus(git_tree_lookup(Out(trees[side]), repository.get(), &ids[side]), kAction));
    GB_RETURN_IF_ERROR(GitStatus(
        git_treebuilder_new(Out(kept[side]), repository.get(), trees[side].get()), kAction));
  }
  for (size_t i = 0; i < git_tree_entrycount(trees[0].get()); ++i) {
    const git_tree_entry* before = git_tree_entry_byindex(trees[0].get(), i);
    const char* name = git_tree_entry_name(before);
    const git_tree_entry* after = git_treebuilder_get(kept[1].get(), name);
    const git_filemode_t mode = git_tree_entry_filemode(before);
    if (after == nullptr || git_tree_entry_filemode(after) != mode) continue;
    std::array<git_oid, 2> below = {*git_tree_entry_id(before), *git_tree_entry_id(after)};
    if (git_oid_equal(below.data(), &below[1]) != 0) {
      for (const auto& builder : kept) git_treebuilder_remove(builder.get(), name);
    } else if (mode == GIT_FILEMODE_TREE) {
      GB_RETURN_IF_ERROR(DropShared(repository, below));
      for (const size_t side : {0, 1}) {
        GB_RETURN_IF_ERROR(GitStatus(
            git_treebuilder_insert(nullptr, kept[side].get(), name, &below[side], mode), kAction));
      }
    }
  }
  for (const size_t side : {0, 1})
    GB_RETURN_IF_ERROR(GitStatus(git_treebuilder_write(&ids[side], kept[side].get()), kAction));
  return absl::OkStatus();
}

absl::StatusOr<std::string> FilePatch(git_diff* diff, size_t index, v1::FileStat& stat) {
  GitPtr<git_patch, git_patch_free> patch;
  GB_RETURN_IF_ERROR(GitStatus(git_patch_from_diff(Out(patch), diff, index), kAction));
  size_t added = 0;
  size_t deleted = 0;
  git_patch_line_stats(nullptr, &added, &deleted, patch.get());
  stat.set_added_lines(stat.added_lines() + added);
  stat.set_deleted_lines(stat.deleted_lines() + deleted);
  git_buf buffer{};
  const int result = git_patch_to_buf(&buffer, patch.get());
  std::string text = result == 0 ? std::string(buffer.ptr, buffer.size) : "";
  git_buf_dispose(&buffer);
  GB_RETURN_IF_ERROR(GitStatus(result, kAction));

  // When only a binary file's mode changes, libgit2 adds a hunk that `git apply` rejects.
  const git_diff_delta* delta = git_diff_get_delta(diff, index);
  if (git_oid_equal(&delta->old_file.id, &delta->new_file.id) != 0) {
    size_t end = 0;
    for (int line = 0; line < 3; ++line) end = text.find('\n', end) + 1;
    text.resize(end);
  }
  // `git apply` cannot find a name in this header if a folder's ends with a space, unless it is
  // quoted. A name that libgit2 left unquoted has nothing to escape.
  const absl::string_view path = delta->new_file.path;
  if (absl::StrContains(path, " /") && text.starts_with("diff --git a/")) {
    text.replace(0, text.find('\n'), absl::StrCat("diff --git \"a/", path, "\" \"b/", path, "\""));
  }
  return text;
}

void AddStat(v1::FileStat stat, v1::GetDiffResponse& response, size_t& listed_bytes) {
  response.set_changed_files(response.changed_files() + 1);
  response.set_added_lines(response.added_lines() + stat.added_lines());
  response.set_deleted_lines(response.deleted_lines() + stat.deleted_lines());
  listed_bytes += stat.ByteSizeLong();
  if (response.files_size() < 1000 && listed_bytes <= 512 * kKiB)
    *response.add_files() = std::move(stat);
}

}  // namespace

absl::StatusOr<v1::GetDiffResponse> DiffTrees(const Repository& repository, const git_oid& from,
                                              const git_oid& to, uint64_t max_bytes) {
  TreePtr before;
  TreePtr after;
  std::array<git_oid, 2> ids = {from, to};
  GB_RETURN_IF_ERROR(DropShared(repository, ids));
  GB_RETURN_IF_ERROR(
      GitStatus(git_tree_lookup(Out(before), repository.get(), ids.data()), kAction));
  GB_RETURN_IF_ERROR(GitStatus(git_tree_lookup(Out(after), repository.get(), &ids[1]), kAction));
  // No rename detection and no type changes: `git apply` rejects what libgit2 prints for them.
  git_diff_options options;
  git_diff_options_init(&options, GIT_DIFF_OPTIONS_VERSION);
  options.flags = GIT_DIFF_SHOW_BINARY;
  options.id_abbrev = GIT_OID_HEXSZ;
  GitPtr<git_diff, git_diff_free> diff;
  GB_RETURN_IF_ERROR(GitStatus(
      git_diff_tree_to_tree(Out(diff), repository.get(), before.get(), after.get(), &options),
      kAction));

  v1::GetDiffResponse response;
  std::string& patch = *response.mutable_patch();
  std::map<std::string, v1::FileStat> stats;
  std::vector<std::pair<uint64_t, std::string>> sizes;
  bool too_large = false;
  for (size_t i = 0; i < git_diff_num_deltas(diff.get()); ++i) {
    const git_diff_delta* delta = git_diff_get_delta(diff.get(), i);
    GB_ASSIGN_OR_RETURN(const Side old_side, Inspect(repository, delta->old_file));
    GB_ASSIGN_OR_RETURN(const Side new_side, Inspect(repository, delta->new_file));
    uint64_t size = std::max(old_side.size, new_side.size) - std::min(old_side.size, new_side.size);
    // A text hunk is at least that large, and comparing a huge log line by line takes gigabytes.
    too_large = too_large || (!old_side.binary && !new_side.binary && size > max_bytes);
    if (!too_large) {
      // A change of type is a deletion and an addition of one path.
      v1::FileStat& stat = stats[delta->new_file.path];
      const bool once =
          stat.kind() == v1::FileStat::KIND_UNSPECIFIED && delta->status != GIT_DELTA_MODIFIED;
      const auto kind =
          delta->status == GIT_DELTA_ADDED ? v1::FileStat::KIND_ADDED : v1::FileStat::KIND_DELETED;
      stat.set_kind(once ? kind : v1::FileStat::KIND_MODIFIED);
      stat.set_binary(stat.binary() || old_side.binary || new_side.binary);
      GB_ASSIGN_OR_RETURN(const std::string text, FilePatch(diff.get(), i, stat));
      size = text.size();
      patch += text;
      too_large = patch.size() > max_bytes;
    }
    sizes.emplace_back(size, delta->new_file.path);
  }
  if (too_large) {
    return Error(Reason::kTooLarge, "the patch is larger than ", FormatBytes(max_bytes),
                 ". The largest changes are in ", LargestPaths(std::move(sizes)),
                 "; revert, ignore or exclude them, or raise the limit with --max-bytes");
  }
  size_t listed_bytes = 0;
  for (auto& [path, stat] : stats) {
    SetResponsePath(path, stat);
    AddStat(std::move(stat), response, listed_bytes);
  }
  response.set_sha256(Sha256Hex(patch));
  response.set_size(patch.size());
  response.set_base_tree(Hex(from));
  response.set_result_tree(Hex(to));
  return response;
}

}  // namespace glovebox::repo
