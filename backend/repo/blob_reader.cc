#include "backend/repo/blob_reader.h"

#include <git2/sys/odb_backend.h>

#include "backend/repo/sha1.h"

namespace glovebox::repo {

BlobReader::BlobReader(const Repository& repository) {
  if (git_odb_new(Out(odb_)) != 0) return;
  for (const std::string& folder : repository.object_folders())
    git_odb_add_disk_alternate(odb_.get(), folder.c_str());
}

std::optional<std::string> BlobReader::Read(const git_oid& id) {
  for (size_t i = 0; odb_ && i < git_odb_num_backends(odb_.get()); ++i) {
    git_odb_backend* backend = nullptr;
    void* data = nullptr;
    size_t size = 0;
    git_object_t type = GIT_OBJECT_INVALID;
    if (git_odb_get_backend(&backend, odb_.get(), i) != 0 ||
        backend->read(&data, &size, &type, backend, &id) != 0)
      continue;
    std::string content(static_cast<const char*>(data), size);
    git_odb_backend_data_free(backend, data);
    Sha1 hash = Sha1::ForBlob(size);
    hash.Add(content);
    if (const git_oid found = hash.Finish(); git_oid_equal(&found, &id) != 0) return content;
  }
  return std::nullopt;
}

}  // namespace glovebox::repo
