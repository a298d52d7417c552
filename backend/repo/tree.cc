#include "backend/repo/tree.h"

#include "absl/strings/match.h"
#include "backend/base/escape.h"
#include "backend/base/paths.h"
#include "backend/base/units.h"

namespace glovebox::repo {
namespace {

// Bounds the listing's memory where paths are long.
constexpr uint64_t kMaxTotalPathBytes = 128 * kMiB;

absl::Status Missing(const std::string& path) {
  return Error(Reason::kSourceIncomplete, "the object for ", Quoted(path.empty() ? "/" : path),
               " is missing or damaged; in a partial clone, check the commit out to fetch it");
}

absl::Status Unsafe(const std::string& path, absl::string_view why) {
  return Error(Reason::kSourceUnsafePath, "the commit's path ", Quoted(path), " ", why,
               "; use a commit without it");
}

class Lister {
 public:
  Lister(const Repository& repository, const TreeLimits& limits)
      : repository_(repository), limits_(limits) {}

  absl::Status Folder(const std::string& path, const git_oid& id, size_t depth) {
    TreePtr tree;
    if (git_tree_lookup(Out(tree), repository_.get(), &id) != 0) return Missing(path);
    listing_.folders.emplace(path, id);
    for (size_t i = 0; i < git_tree_entrycount(tree.get()); ++i) {
      const git_tree_entry* entry = git_tree_entry_byindex(tree.get(), i);
      const absl::string_view name = git_tree_entry_name(entry);
      const std::string child = JoinPath(path, name);
      GB_RETURN_IF_ERROR(CheckName(name, child, depth));
      const git_filemode_t mode = git_tree_entry_filemode(entry);
      GB_RETURN_IF_ERROR(mode == GIT_FILEMODE_TREE
                             ? Folder(child, *git_tree_entry_id(entry), depth + 1)
                             : Leaf(child, {mode, *git_tree_entry_id(entry)}));
    }
    return absl::OkStatus();
  }

  Listing Take() { return std::move(listing_); }

 private:
  absl::Status CheckName(absl::string_view name, const std::string& path, size_t depth) {
    if (!IsCleanRelativePath(name) || absl::StrContains(name, '/') || IsGitFolderName(name)) {
      return Unsafe(path, "is one that Git refuses to check out");
    }
    if (depth >= kMaxPathDepth || path.size() > kMaxPathBytes || name.size() > NAME_MAX) {
      return Unsafe(path, "is too long or too deep");
    }
    if (listing_.entries.contains(path) || listing_.folders.contains(path)) {
      return Unsafe(path, "is in its tree twice");
    }
    path_bytes_ += path.size();
    if (++count_ > limits_.max_entries || path_bytes_ > kMaxTotalPathBytes) {
      return Error(Reason::kTooLarge,
                   "the commit has too many files and folders (the limit "
                   "`source_entries` is ",
                   limits_.max_entries, "); use a smaller tree");
    }
    return absl::OkStatus();
  }

  absl::Status Leaf(const std::string& path, Entry entry) {
    if (entry.mode != GIT_FILEMODE_COMMIT) {
      size_t size = 0;
      git_object_t type = GIT_OBJECT_INVALID;
      if (git_odb_read_header(&size, &type, repository_.odb(), &entry.id) != 0 ||
          type != GIT_OBJECT_BLOB) {
        return Missing(path);
      }
      if (size > limits_.max_bytes - bytes_) {
        return Error(Reason::kTooLarge, "the commit's files come to more than ",
                     FormatBytes(limits_.max_bytes), " at ", Quoted(path),
                     "; raise the limit `source` in the daemon's configuration");
      }
      bytes_ += size;
      entry.size = size;
    }
    listing_.entries.emplace(path, entry);
    return absl::OkStatus();
  }

  const Repository& repository_;
  const TreeLimits& limits_;
  Listing listing_;
  uint64_t count_ = 0;
  uint64_t bytes_ = 0;
  uint64_t path_bytes_ = 0;
};

}  // namespace

absl::StatusOr<Listing> ListTree(const Repository& repository, const git_oid& tree,
                                 const TreeLimits& limits) {
  Lister lister(repository, limits);
  GB_RETURN_IF_ERROR(lister.Folder("", tree, 0));
  return lister.Take();
}

}  // namespace glovebox::repo
