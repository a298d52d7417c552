#include "backend/repo/materialise.h"

#include <fcntl.h>

#include <cerrno>

#include "backend/base/escape.h"
#include "backend/base/fd.h"

namespace glovebox::repo {

// Whole paths are safe here: the listing is checked, and nothing else has written to `root`.
absl::Status Materialise(const Repository& repository, const Listing& listing, int root,
                         StatCache& cache) {
  for (const auto& [path, id] : listing.folders) {
    if (path.empty() || mkdirat(root, path.c_str(), 0755) == 0) continue;
    const int error = errno;
    return SystemError(error, absl::StrCat("cannot make the folder ", Quoted(path)));
  }
  for (const auto& [path, entry] : listing.entries) {
    GB_ASSIGN_OR_RETURN(const Blob blob, repository.ReadBlob(entry.id));
    const mode_t mode = entry.mode == GIT_FILEMODE_BLOB_EXECUTABLE ? 0755 : 0644;
    GB_ASSIGN_OR_RETURN(const Fd file, OpenAt(root, path, O_WRONLY | O_CREAT | O_EXCL, path, mode));
    GB_RETURN_IF_ERROR(WriteAll(file.get(), blob.bytes()));
    if (struct stat info{}; fstat(file.get(), &info) == 0) cache.Record(path, info);
  }
  cache.Seal();
  return absl::OkStatus();
}

}  // namespace glovebox::repo
