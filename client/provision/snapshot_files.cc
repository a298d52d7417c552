#include "client/provision/snapshot_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "backend/base/digest.h"
#include "backend/base/errors.h"
#include "backend/base/escape.h"
#include "backend/base/units.h"

namespace glovebox::provision {

absl::StatusOr<std::string> SaveSnapshot(client::Client& client, const std::string& session_id,
                                         const std::string& path, uint64_t max_bytes) {
  const auto taken = [&] {
    return Error(Reason::kAlreadyExists, Quoted(path),
                 " exists; choose another name, or remove it");
  };
  if (struct stat info{}; lstat(path.c_str(), &info) == 0) return taken();
  const std::string partial = path + ".partial-" + RandomHex(8);
  GB_ASSIGN_OR_RETURN(const Fd file, Open(partial, O_WRONLY | O_CREAT | O_EXCL, 0600));
  const absl::Cleanup forget = [&] { unlink(partial.c_str()); };
  uint64_t size = 0;
  GB_ASSIGN_OR_RETURN(
      std::string digest, client.ExportSnapshot(session_id, [&](absl::string_view part) {
        if ((size += part.size()) > max_bytes) {
          return Error(Reason::kTooLarge, "the snapshot is larger than ", FormatBytes(max_bytes),
                       "; raise max_snapshot in the recipe, or export's --max-bytes");
        }
        return WriteAll(file.get(), part);
      }));
  if (link(partial.c_str(), path.c_str()) == 0) return digest;
  const int error = errno;
  return error == EEXIST ? taken() : SystemError(error, "cannot save " + Quoted(path));
}

absl::StatusOr<Fd> OpenSnapshot(const std::string& path, const std::string& sha256) {
  GB_ASSIGN_OR_RETURN(Fd file, Open(path, O_RDONLY));
  GB_ASSIGN_OR_RETURN(const std::string digest, Sha256OfFile(file.get()));
  if (sha256 != digest)
    return Error(Reason::kBadArchive, Quoted(path), " has the digest ", digest,
                 ", so it is another or was altered; export it again");
  lseek(file.get(), 0, SEEK_SET);
  return file;
}

absl::Status LoadSnapshot(client::Client& client, const std::string& session_id,
                          const std::string& path, const std::string& sha256) {
  std::string digest = absl::AsciiStrToLower(sha256);
  if (digest.empty()) {
    GB_ASSIGN_OR_RETURN(const Fd file, Open(path, O_RDONLY));
    GB_ASSIGN_OR_RETURN(digest, Sha256OfFile(file.get()));
  }
  GB_ASSIGN_OR_RETURN(const Fd file, OpenSnapshot(path, digest));
  return client.ImportSnapshot(
      session_id, [&](const ByteSink& sink) { return Drain(file.get(), sink); }, digest);
}

void SnapshotStore::Forget(const std::string& key) const {
  unlink((folder_ + "/keys/" + key).c_str());
}

std::optional<std::string> SnapshotStore::Find(const std::string& key) const {
  const std::string digest(
      absl::StripAsciiWhitespace(ReadFile(folder_ + "/keys/" + key, 1024).value_or("")));
  // Its time then says when it was last used.
  if (IsHex(digest, 64) &&
      (utimensat(AT_FDCWD, PathOf(digest).c_str(), nullptr, 0) == 0 || errno != ENOENT))
    return digest;
  return std::nullopt;
}

absl::StatusOr<std::string> SnapshotStore::Save(client::Client& client,
                                                const std::string& session_id,
                                                const std::string& key, uint64_t max_bytes) const {
  for (const char* name : {"/sha256", "/keys"}) {
    std::error_code error;
    std::filesystem::create_directories(folder_ + name, error);
    if (error)
      return SystemError(error.value(), "cannot make the folder " + Quoted(folder_ + name));
  }
  const std::string fresh = PathOf("new-" + RandomHex(16));
  GB_ASSIGN_OR_RETURN(std::string digest, SaveSnapshot(client, session_id, fresh, max_bytes));
  if (rename(fresh.c_str(), PathOf(digest).c_str()) != 0)
    return SystemError(errno, "cannot name the snapshot");
  GB_RETURN_IF_ERROR(ReplaceFile(folder_ + "/keys/" + key, digest + "\n", 0600));
  return digest;
}

}  // namespace glovebox::provision
