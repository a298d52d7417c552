#include "backend/repo/diff.h"

#include "absl/strings/match.h"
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
  if (git_oid_is_zero(&file.id) != 0) return Side();
  GB_ASSIGN_OR_RETURN(const Blob blob, repository.ReadBlob(file.id));
  constexpr size_t kGitLooksAt = 8000;
  return Side{blob.bytes().size(), absl::StrContains(blob.bytes().substr(0, kGitLooksAt), '\0')};
}

absl::StatusOr<std::string> FilePatch(git_diff* diff, size_t index) {
  GitPtr<git_patch, git_patch_free> patch;
  GB_RETURN_IF_ERROR(GitStatus(git_patch_from_diff(Out(patch), diff, index), kAction));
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

}  // namespace

absl::StatusOr<Patch> DiffTrees(const Repository& repository, const git_oid& from,
                                const git_oid& to, uint64_t max_bytes) {
  TreePtr before;
  TreePtr after;
  GB_RETURN_IF_ERROR(GitStatus(git_tree_lookup(Out(before), repository.get(), &from), kAction));
  GB_RETURN_IF_ERROR(GitStatus(git_tree_lookup(Out(after), repository.get(), &to), kAction));
  // No rename detection and no type changes: `git apply` rejects what libgit2 prints for them.
  git_diff_options options;
  git_diff_options_init(&options, GIT_DIFF_OPTIONS_VERSION);
  options.flags = GIT_DIFF_SHOW_BINARY;
  options.id_abbrev = GIT_OID_HEXSZ;
  GitPtr<git_diff, git_diff_free> diff;
  GB_RETURN_IF_ERROR(GitStatus(
      git_diff_tree_to_tree(Out(diff), repository.get(), before.get(), after.get(), &options),
      kAction));

  Patch patch;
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
      GB_ASSIGN_OR_RETURN(const std::string text, FilePatch(diff.get(), i));
      size = text.size();
      patch.bytes += text;
      too_large = patch.bytes.size() > max_bytes;
    }
    if (sizes.empty() || sizes.back().second != delta->new_file.path) ++patch.changed_files;
    sizes.emplace_back(size, delta->new_file.path);
  }
  if (!too_large) return patch;
  return Error(Reason::kTooLarge, "the patch is larger than ", FormatBytes(max_bytes),
               ". The largest changes are in ", LargestPaths(std::move(sizes)),
               "; revert, ignore or exclude them, or raise the limit with --max-bytes");
}

}  // namespace glovebox::repo
