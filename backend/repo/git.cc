#include "backend/repo/git.h"

#include <git2/sys/mempack.h>

#include <filesystem>
#include <mutex>

#include "backend/base/digest.h"
#include "backend/base/escape.h"

namespace glovebox::repo {
namespace {

void InitLibrary() {
  static std::once_flag once;
  std::call_once(once, [] {
    git_libgit2_init();
    // Settings such as diff.noprefix would change patches.
    for (const int level :
         {GIT_CONFIG_LEVEL_SYSTEM, GIT_CONFIG_LEVEL_XDG, GIT_CONFIG_LEVEL_GLOBAL}) {
      git_libgit2_opts(GIT_OPT_SET_SEARCH_PATH, level, "");
    }
    // The check guards against another user's hooks and filters, which are never run here.
    git_libgit2_opts(GIT_OPT_SET_OWNER_VALIDATION, 0);
    // Mapped pack pages count against the memory limit.
    git_libgit2_opts(GIT_OPT_SET_MWINDOW_SIZE, size_t{16} << 20U);
    git_libgit2_opts(GIT_OPT_SET_MWINDOW_MAPPED_LIMIT, size_t{64} << 20U);
  });
}

}  // namespace

absl::Status GitStatus(int result, absl::string_view action, Reason reason) {
  if (result >= 0) return absl::OkStatus();
  const git_error* error = git_error_last();
  const std::string detail = error != nullptr ? Printable(error->message) : "unknown error";
  const bool full = detail.find("No space left") != std::string::npos;
  return Error(full ? Reason::kDiskFull : reason, action, ": ", detail);
}

std::string Hex(const git_oid& id) {
  std::string hex(GIT_OID_HEXSZ, '0');
  git_oid_fmt(hex.data(), &id);
  return hex;
}

absl::StatusOr<git_oid> ParseOid(absl::string_view hex) {
  git_oid id{};
  if (!IsHex(hex, GIT_OID_HEXSZ) || git_oid_fromstrn(&id, hex.data(), hex.size()) != 0) {
    return Error(Reason::kBadRequest, Quoted(hex), " is not a full Git id of 40 hex digits");
  }
  return id;
}

absl::string_view Blob::bytes() const {
  return {static_cast<const char*>(git_odb_object_data(object_.get())),
          git_odb_object_size(object_.get())};
}

absl::StatusOr<Repository> Repository::Discover(const std::string& folder) {
  InitLibrary();
  Repository result;
  const int opened = git_repository_open_ext(Out(result.repository_), folder.c_str(), 0, nullptr);
  if (opened == GIT_ENOTFOUND) {
    return Error(Reason::kNotARepository, Quoted(folder),
                 " is not a Git repository; name a checkout, or run `git init` and commit there");
  }
  GB_RETURN_IF_ERROR(GitStatus(opened, absl::StrCat("cannot open the repository ", Quoted(folder)),
                               Reason::kNotARepository));
  GB_RETURN_IF_ERROR(result.OpenOdb());
  // Any folder may lie below some repository, such as one of dotfiles, that was never meant.
  const char* work_tree = git_repository_workdir(result.get());
  if (std::error_code error;
      work_tree != nullptr && !std::filesystem::equivalent(work_tree, folder, error)) {
    return Error(Reason::kNotARepository, Quoted(folder),
                 " is not a Git repository's top folder; to use all of ", Quoted(work_tree),
                 ", name that");
  }
  return result;
}

absl::StatusOr<Repository> Repository::OpenBare(const std::string& folder) {
  InitLibrary();
  Repository result;
  if (git_repository_open_bare(Out(result.repository_), folder.c_str()) != 0) {
    GB_RETURN_IF_ERROR(GitStatus(git_repository_init(Out(result.repository_), folder.c_str(), 1),
                                 "cannot make the store"));
  }
  GB_RETURN_IF_ERROR(result.OpenOdb());
  return result;
}

absl::Status Repository::OpenOdb() {
  return GitStatus(git_repository_odb(Out(odb_), get()), "cannot open the object database");
}

std::string Repository::ObjectsFolder() const {
  return absl::StrCat(git_repository_commondir(get()), "objects");
}

absl::Status Repository::WriteToMemory() {
  constexpr int kBeforeAllOthers = 1000;
  GB_RETURN_IF_ERROR(GitStatus(git_mempack_new(&memory_), "cannot make a memory store"));
  return GitStatus(git_odb_add_backend(odb(), memory_, kBeforeAllOthers), "cannot add it");
}

void Repository::ForgetWritten() {
  if (memory_ != nullptr) git_mempack_reset(memory_);
}

absl::StatusOr<git_oid> Repository::ResolveCommit(const std::string& revision) const {
  GitPtr<git_object, git_object_free> commit;
  if (git_revparse_single(Out(commit), get(), (revision + "^{commit}").c_str()) == 0) {
    return *git_object_id(commit.get());
  }
  return Error(Reason::kUnknownCommit, "the repository has no commit ", Quoted(revision),
               revision == "HEAD" ? "; make a first commit" : "; check the id, or fetch it first");
}

absl::StatusOr<git_oid> Repository::TreeOf(const git_oid& commit) const {
  GitPtr<git_commit, git_commit_free> object;
  GB_RETURN_IF_ERROR(GitStatus(git_commit_lookup(Out(object), get(), &commit),
                               absl::StrCat("what arrived does not hold the commit ", Hex(commit)),
                               Reason::kSourceCorrupt));
  return *git_commit_tree_id(object.get());
}

absl::StatusOr<Blob> Repository::ReadBlob(const git_oid& id) const {
  Blob blob;
  GB_RETURN_IF_ERROR(GitStatus(git_odb_read(Out(blob.object_), odb(), &id), "cannot read a blob",
                               Reason::kSourceCorrupt));
  return blob;
}

absl::StatusOr<git_oid> Repository::WriteBlob(absl::string_view bytes) const {
  git_oid id{};
  GB_RETURN_IF_ERROR(
      GitStatus(git_odb_write(&id, odb(), bytes.data(), bytes.size(), GIT_OBJECT_BLOB),
                "cannot store a blob"));
  return id;
}

}  // namespace glovebox::repo
