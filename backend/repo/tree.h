// Reading an untrusted Git tree into a flat, checked, bounded list.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "backend/repo/git.h"

namespace glovebox::repo {

struct TreeLimits {
  uint64_t max_entries = 500'000;
  uint64_t max_bytes = UINT64_MAX;  // Of all files together, once unpacked.
};

// A file, symlink or submodule.
struct Entry {
  git_filemode_t mode = GIT_FILEMODE_BLOB;
  git_oid id{};
  uint64_t size = 0;

  bool is_file() const { return mode == GIT_FILEMODE_BLOB || mode == GIT_FILEMODE_BLOB_EXECUTABLE; }
  bool operator==(const Entry& other) const {
    return mode == other.mode && git_oid_equal(&id, &other.id) != 0;
  }
};

// By path, bytewise, so the contents of a folder are adjacent.
using Entries = std::map<std::string, Entry>;

struct Listing {
  Entries entries;
  std::map<std::string, git_oid> folders;  // The root is "".
};

// The tree of a submodule's commit.
using SubmoduleTree =
    std::function<absl::StatusOr<git_oid>(const std::string& path, const git_oid& commit)>;

// Fails, early and in bounded memory, on a tree that is over `limits`, lacks an object, or has a
// duplicate name or one that is unsafe to create, such as ".." or ".git". With `expand`, each
// submodule is listed as a folder too.
absl::StatusOr<Listing> ListTree(const Repository& repository, const git_oid& tree,
                                 const TreeLimits& limits, const SubmoduleTree& expand = nullptr);

}  // namespace glovebox::repo
