#include "backend/repo/pack.h"

#include <set>

namespace glovebox::repo {
namespace {

constexpr absl::string_view kNotAPack = "the upload is not a whole Git pack";

// Gathers libgit2's many small pieces into parts of a useful size.
struct Batcher {
  const ByteSink& sink;
  std::string pending;
  absl::Status status;

  static int Take(void* data, size_t size, void* self) {
    auto& batcher = *static_cast<Batcher*>(self);
    for (absl::string_view rest(static_cast<const char*>(data), size); !rest.empty();) {
      const absl::string_view part = rest.substr(0, kChunkBytes - batcher.pending.size());
      absl::StrAppend(&batcher.pending, part);
      rest.remove_prefix(part.size());
      if (batcher.pending.size() == kChunkBytes && !batcher.Flush().ok()) return -1;
    }
    return 0;
  }

  const absl::Status& Flush() {
    if (status.ok() && !pending.empty()) status = sink(pending);
    pending.clear();
    return status;
  }
};

size_t CountObjects(const Listing& listing) {
  const auto before = [](const git_oid& a, const git_oid& b) { return git_oid_cmp(&a, &b) < 0; };
  std::set<git_oid, decltype(before)> ids(before);
  for (const auto& [path, id] : listing.folders) ids.insert(id);
  for (const auto& [path, entry] : listing.entries) {
    if (entry.mode != GIT_FILEMODE_COMMIT) ids.insert(entry.id);
  }
  return ids.size();
}

}  // namespace

absl::Status WritePack(const Repository& repository, const git_oid& commit, const Listing& listing,
                       const ByteSink& sink) {
  constexpr absl::string_view kAction = "cannot pack the commit";
  GitPtr<git_packbuilder, git_packbuilder_free> builder;
  GB_RETURN_IF_ERROR(GitStatus(git_packbuilder_new(Out(builder), repository.get()), kAction));
  git_packbuilder_set_threads(builder.get(), 0);
  // Not git_packbuilder_insert_commit, which walks the tree without any bound.
  const auto insert = [&](const git_oid& id, const std::string& path) {
    return GitStatus(git_packbuilder_insert(builder.get(), &id, path.c_str()), kAction);
  };
  GB_RETURN_IF_ERROR(insert(commit, ""));
  for (const auto& [path, id] : listing.folders) GB_RETURN_IF_ERROR(insert(id, path));
  for (const auto& [path, entry] : listing.entries) {
    if (entry.mode != GIT_FILEMODE_COMMIT) GB_RETURN_IF_ERROR(insert(entry.id, path));
  }
  Batcher batcher{sink, "", absl::OkStatus()};
  const int result = git_packbuilder_foreach(builder.get(), Batcher::Take, &batcher);
  GB_RETURN_IF_ERROR(batcher.status);
  GB_RETURN_IF_ERROR(GitStatus(result, kAction, Reason::kSourceCorrupt));
  return batcher.Flush();
}

absl::StatusOr<PackReceiver> PackReceiver::Start(const Repository& repository) {
  PackReceiver receiver(repository);
  const std::string folder = repository.ObjectsFolder() + "/pack";
  GB_RETURN_IF_ERROR(
      GitStatus(git_indexer_new(Out(receiver.indexer_), folder.c_str(), 0, nullptr, nullptr),
                "cannot receive a pack"));
  return receiver;
}

absl::Status PackReceiver::Append(absl::string_view bytes) {
  return GitStatus(git_indexer_append(indexer_.get(), bytes.data(), bytes.size(), &progress_),
                   kNotAPack, Reason::kSourceCorrupt);
}

absl::StatusOr<Listing> PackReceiver::Finish(const git_oid& commit, const TreeLimits& limits) {
  // The indexer names each object by hashing it, so finding `commit` proves its content.
  GB_RETURN_IF_ERROR(
      GitStatus(git_indexer_commit(indexer_.get(), &progress_), kNotAPack, Reason::kSourceCorrupt));
  GB_RETURN_IF_ERROR(GitStatus(git_odb_refresh(repository_->odb()), "cannot read the pack"));
  GB_ASSIGN_OR_RETURN(const git_oid tree, repository_->TreeOf(commit));
  GB_ASSIGN_OR_RETURN(Listing listing, ListTree(*repository_, tree, limits));
  if (progress_.total_objects > CountObjects(listing) + 1) {
    return Error(Reason::kSourceCorrupt, "the pack holds objects that are not part of the commit ",
                 Hex(commit), "; pack that commit alone, without its history");
  }
  return listing;
}

}  // namespace glovebox::repo
